"""The incident latch."""
