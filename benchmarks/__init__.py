"""Measures real `hushgate run` processes on loopback. Run `python -m benchmarks --help` from the checkout."""

import sys
from pathlib import Path

# The tests' stand-ins import one another as top-level modules.
sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
