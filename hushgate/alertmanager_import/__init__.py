"""Turns an alertmanager.yml into hushgate's config."""
