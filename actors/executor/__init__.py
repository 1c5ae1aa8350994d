"""Sends what the deciders have queued: one actor for each platform."""
