"""The latch, which turns repeated reports of a condition into one incident. Start at transitions.py."""
