"""How long to wait before trying again."""

import random


def backoff(failures: int, first: float, longest: float) -> float:
    """Doubles up to `longest`. The jitter keeps things that failed together from retrying together."""
    return min(longest, first * 2.0 ** min(failures - 1, 32)) * random.uniform(0.75, 1)
