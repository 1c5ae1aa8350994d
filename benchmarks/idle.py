"""Memory and CPU with nothing to do, on the console platform."""

import time
from argparse import Namespace
from collections.abc import Iterator

from benchmarks.process import Gateway
from benchmarks.report import Figure

_SECONDS = 10
# CPU time is counted in ticks of 10 ms, user and system apart, so two ticks may be mere rounding.
_UNMEASURABLE_PERCENT = 0.02 / _SECONDS * 100


def measure(options: Namespace) -> Iterator[Figure]:
    with Gateway() as gateway:
        # So that whatever loads on first use is counted.
        gateway.post({"source": "idle", "text": "Hello"})
        gateway.wait_until_decided()
        time.sleep(1)
        before = gateway.cpu_seconds()
        time.sleep(_SECONDS)
        percent = round((gateway.cpu_seconds() - before) / _SECONDS * 100, 3)
        yield Figure("resident memory", gateway.memory_mb(), "MB", at_most=80)
        yield Figure(f"CPU over {_SECONDS} s", percent, "% of core", at_most=_UNMEASURABLE_PERCENT)
