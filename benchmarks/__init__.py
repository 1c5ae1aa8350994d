"""Measures real `hushgate run` processes on loopback. Run `python -m benchmarks --help` from the checkout."""
