"""Supervision, and the tree that it runs."""
