"""The Redis bridge."""
