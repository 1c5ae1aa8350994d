import asyncio
import logging

import pytest

from actors import fallback
from actors.runtime.writer import Writer
from policy.incidents import pings, transitions
from policy.model import guard
from policy.router import routing
from policy.router.choices import read_choice
from protocols.verdicts import Fate
from stream.reports.carriers import Carriers
from stream.reports.observations import Observation
from tests.support.chaos import run_seed

SEEDS, AT_ONCE = 200, 10


@pytest.fixture(autouse=True)
def no_logs_of_the_crashes():
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


@pytest.mark.parametrize("first", range(0, SEEDS, AT_ONCE))
def test_the_promises_hold_whatever_goes_wrong(first):
    for seed in range(first, first + AT_ONCE):
        run_seed(seed)


def accept_before_storing(monkeypatch):
    append = Writer.append

    def forgetful(self, drafts, origin):
        if not getattr(drafts[0].payload, "text", "").endswith("failed") or drafts[0].source == "probe":
            return append(self, drafts, origin)
        (answer := asyncio.Future()).set_result([draft.flow_id for draft in drafts])
        return answer

    monkeypatch.setattr(Writer, "append", forgetful)


def never_fall_back(monkeypatch):
    monkeypatch.setattr(fallback, "claim", lambda builder, event: None)


def say_nothing_of_a_recovery(monkeypatch):
    monkeypatch.setattr(transitions, "_edits", lambda incident: ())
    monkeypatch.setattr(transitions, "next_notice", _only_while_open(transitions.next_notice))


def _only_while_open(notice):
    return lambda before, incident, *times: notice(before, incident, *times) if incident.ongoing else (incident, None)


def take_the_other_choice(monkeypatch):
    def misread(choices, typed):
        chosen = read_choice(choices, typed)
        return chosen and chosen._replace(choice=choices[choices.index(chosen.choice) - 1])

    monkeypatch.setattr(routing, "read_choice", misread)


def allow_any_link(monkeypatch):
    monkeypatch.setattr(guard, "adds_a_link", lambda words, originals: False)


def fall_silent_past_the_cap(monkeypatch):
    monkeypatch.setattr(pings, "_earned_at", lambda incident, settings, now: None)


@pytest.mark.parametrize(
    ("promise", "fault"),
    [
        (1, accept_before_storing),
        (3, never_fall_back),
        (5, say_nothing_of_a_recovery),
        (6, take_the_other_choice),
        (8, allow_any_link),
        (9, fall_silent_past_the_cap),
    ],
)
def test_a_promise_that_is_broken_on_purpose_is_caught(promise, fault, monkeypatch):
    fault(monkeypatch)
    with pytest.raises(AssertionError, match=f"promise {promise}"):
        for seed in range(SEEDS):
            run_seed(seed)


def trust_the_receipt(monkeypatch):
    monkeypatch.setattr(Carriers, "of_member", lambda self, event, receipt, message: Fate("told", receipt.recorded_at))


def overlook_what_was_sent(monkeypatch):
    monkeypatch.setattr(Carriers, "_sent", lambda self, aggregate: None)


def take_any_ping_for_this_report(monkeypatch):
    monkeypatch.setattr(Observation, "_says_it", lambda self, said: True)


@pytest.mark.parametrize("fault", [trust_the_receipt, overlook_what_was_sent, take_any_ping_for_this_report])
def test_a_verdict_that_is_broken_on_purpose_is_caught(fault, monkeypatch):
    fault(monkeypatch)
    with pytest.raises(AssertionError, match="verdict: "):
        for seed in range(SEEDS):
            run_seed(seed)
