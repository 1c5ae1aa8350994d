"""The inputs and the report of `hushgate replay`."""
