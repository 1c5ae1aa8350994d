"""The Redis bridge: takes other programs' events from a Redis bus, and reports what became of them."""
