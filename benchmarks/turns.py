"""Tokens and our own time for a model's turn, and how soon a dead model falls back.

The stand-in answers at once, and counts four characters as a token. A real tokenizer will differ.
Its own time for a call is counted as ours.
"""

import statistics
import time
from argparse import Namespace
from collections.abc import Iterator
from itertools import count, pairwise
from typing import Any

from benchmarks.process import Gateway
from benchmarks.report import Figure, percentile
from tests.support.process import Failed, wait_until
from tests.support.standins.model import FakeModel, decide_each
from tests.support.standins.telegram import FakeTelegram

_TURNS = 50
_BATCH = 20
_WARM_UP = 10
"""Turns that are left out. They also fill the briefing's list of what was last sent."""
_FALLBACK_SAMPLES = 3


def measure(options: Namespace) -> Iterator[Figure]:
    yield from _turns(1, "alone")
    yield from _turns(_BATCH, f"in batches of {_BATCH}")
    worst = max(_seconds_to_fall_back() for _ in range(_FALLBACK_SAMPLES))
    yield Figure(
        f"refused connection, post to fallback: worst of {_FALLBACK_SAMPLES}", worst * 1000, "ms", at_most=2000
    )


def _turns(size: int, name: str) -> Iterator[Figure]:
    """Under a backlog, the time from one call to the next is a whole turn: answer, guard, commit, poke and briefing."""
    arrivals, sources = [], count()

    def policy(turn: dict[str, Any]) -> dict[str, Any]:
        arrivals.append(time.perf_counter())
        # The first input of a turn pings, and any others wait for the digest.
        answer = decide_each("digest", reason="It can wait until tomorrow morning.")(turn)
        answer["decisions"][0].update(verb="deliver", reason="It broke, and this is the first notice.")
        return answer

    text = "The nightly export to the warehouse failed after 14 minutes: the connection was reset by the server."
    with FakeModel() as model, Gateway(agent=model.settings, driver={"poke_max_inputs": size}) as gateway:
        model.policy = policy
        total = (_WARM_UP + _TURNS + 1) * size
        flows = gateway.post([{"source": f"job-{next(sources)}", "text": text} for _ in range(total)])
        # Asking the gateway would take time from the turns.
        wait_until(lambda: sum(len(call.turn["inputs"]) for call in model.calls) >= total, "the turns", every=0.5)
        gateway.wait_until_decided()
        turns = [_turn_of(gateway, flow["flowId"]) for flow in flows[_WARM_UP * size :: size]]
    tokens = sum(turn["tokens"] for turn in turns) / sum(turn["inputs"] for turn in turns)
    yield Figure(f"{name}: per input, at 4 characters a token", round(tokens), "tokens")
    gaps = [(later - earlier) * 1000 for earlier, later in pairwise(arrivals[_WARM_UP:])]
    yield Figure(f"{name}: our time a turn, median of {len(gaps)}", statistics.median(gaps), "ms", at_most=10)
    yield Figure(f"{name}: our time a turn, p99 of {len(gaps)}", percentile(gaps, 99), "ms")


def _turn_of(gateway: Gateway, flow: str) -> dict[str, Any]:
    for event in gateway.call("GET", f"/v1/flows/{flow}")["events"]:
        if turn := event["payload"].get("turn"):
            return turn
    raise Failed("an input was decided without the model")


def _seconds_to_fall_back() -> float:
    """A new gateway each time, since only the first message has to find out that the model is gone."""
    with (
        FakeModel() as model,
        FakeTelegram() as telegram,
        Gateway(agent=model.settings, platforms={"telegram": telegram.settings}) as gateway,
    ):
        gateway.post({"source": "first", "text": "The model is well"})
        wait_until(lambda: telegram.pings, "the first ping")
        time.sleep(1.05)  # The sender paces itself to one call a second.
        model.go_down()
        started = time.perf_counter()
        gateway.post({"source": "second", "text": "The nightly backup failed"})
        (ping,) = wait_until(lambda: telegram.pings[1:], "the fallback", every=0.1)
    if "fallback: " not in ping.first_text:
        raise Failed("the message did not come by fallback")
    return ping.arrived - started
