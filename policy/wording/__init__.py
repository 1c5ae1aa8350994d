"""Puts messages into words, at the moment that they are sent."""
