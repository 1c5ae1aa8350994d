"""On each platform: from a tap to the waiting caller, and from the owner's message to its acknowledgement.

One gateway listens to all three stand-ins, and its model hangs throughout. A stand-in's own time counts as ours.
"""

import statistics
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.process import Gateway
from benchmarks.report import Figure
from tests.support.process import Failed, wait_until
from tests.support.standins.discord import FakeDiscord
from tests.support.standins.model import FakeModel
from tests.support.standins.slack import FakeSlack
from tests.support.standins.telegram import FakeTelegram

_SAMPLES = 12
# The senders pace themselves to one call a second. Any faster and that would be what is measured.
_PACE_SECONDS = 1.05
_CALLER_SECONDS = 0.1
"""For a caller's request to arrive and begin to wait."""


def measure(options: Namespace) -> Iterator[Figure]:
    with FakeTelegram() as telegram, FakeSlack() as slack, FakeDiscord() as discord, FakeModel() as model:
        chats = {chat.name: chat for chat in (telegram, slack, discord)}
        platforms = {name: chat.settings for name, chat in chats.items()}
        # One source may leave only a few questions unanswered, and many sources would be a storm.
        sources = {f"{name}-{n}": {"platforms": [name]} for name in chats for n in range(_SAMPLES)}
        model.hang()
        with Gateway(platforms=platforms, sources=sources, agent=model.settings, burst={"free": _SAMPLES}) as gateway:
            wait_until(lambda: all(chat.listeners for chat in chats.values()), "the listeners to connect")
            questions = _ask(gateway, chats)
            acknowledgements: dict[str, list[float]] = {name: [] for name in chats}
            for _ in range(_SAMPLES):
                for name, chat in chats.items():
                    time.sleep(_PACE_SECONDS / len(chats))
                    acknowledgements[name].append(_to_acknowledge(chat))
            if not model.hanging:
                raise Failed("the model was not hanging")
            for name, chat in chats.items():
                taps = [_to_caller(gateway, chat, *question) for question in questions[name]]
                yield Figure(f"{name}: tap to caller, median of {_SAMPLES}", statistics.median(taps), "ms", at_most=20)
                yield Figure(f"{name}: tap to caller, worst", max(taps), "ms")
                worst = max(acknowledgements[name])
                yield Figure(f"{name}: acknowledgement, worst of {_SAMPLES}", worst, "ms", at_most=1000)


def _ask(gateway: Gateway, chats: dict[str, Any]) -> dict[str, list[tuple[str, Any]]]:
    """Each platform's flows and their messages."""
    question = {"text": "Ship it?", "kind": "ask", "choices": ["yes", "no"]}
    flows = {name: gateway.post([{"source": f"{name}-{n}", **question} for n in range(_SAMPLES)]) for name in chats}
    wait_until(lambda: all(len(chat.messages) == _SAMPLES for chat in chats.values()), "the questions", every=0.2)
    return {
        name: [(flow["flowId"], message) for flow, message in zip(flows[name], chat.messages, strict=True)]
        for name, chat in chats.items()
    }


def _to_acknowledge(chat: Any) -> float:
    seen, started = len(chat.messages), time.perf_counter()
    chat.owner_says("Is anything broken?")
    (reply,) = wait_until(lambda: chat.messages[seen:], "an acknowledgement", every=0.05)
    if not reply.text.startswith("Got it"):
        raise Failed(f"the reply was {reply.text!r}")
    return (reply.arrived - started) * 1000


def _to_caller(gateway: Gateway, chat: Any, flow: str, question: Any) -> float:
    def wait() -> float:
        gateway.call("GET", f"/v1/flows/{flow}/answer?wait=30")
        return time.perf_counter()

    with ThreadPoolExecutor(1) as pool:
        answered = pool.submit(wait)
        time.sleep(_CALLER_SECONDS)
        started = time.perf_counter()
        chat.taps(question, "yes")
        return (answered.result() - started) * 1000
