"""What goes straight to a platform: never a nag, and never silence on what lasts."""

import random

import pytest

from config.settings import LiveSettings
from config.state.folder import DataFolder
from platforms.base import REPEAT_MARK, PlatformError
from platforms.console import Console
from policy.refused_criticals import RefusedCriticals
from protocols.messages import Evidence, Message, Severity
from supervisors.direct_line import DirectLine
from tests.support.harness import load_settings

DOWN, UP = "down\nnow", "up\nagain"


@pytest.fixture
def said(monkeypatch):
    said = []
    monkeypatch.setattr(Console, "_print", lambda _, part, label: said.append(label + part.text.partition("\n")[0]))
    return said


@pytest.fixture
def start_line(tmp_path, clock, monkeypatch):
    monkeypatch.setattr(DirectLine, "_start", lambda _: None)
    settings = LiveSettings(load_settings(tmp_path, sources={"smoke": {"severity": "critical"}}))
    return lambda: DirectLine(settings, DataFolder(tmp_path), clock)


def test_a_fault_that_flaps_pings_three_times_a_day_across_restarts_and_once_more_if_it_stays(start_line, said, clock):
    for down in [True, True, False] * 4 + [True]:
        line = start_line()
        line.fault("disk", DOWN) if down else line.mended("disk", UP)
        line.send_what_is_due()
    assert said == ["down", "(edit) up"] * 3 + ["(edit) down", "(edit) up", "(edit) down"]
    said.clear()
    for _ in range(10):
        clock.advance(1000)
        line.send_what_is_due()
    assert said == ["down"]


def test_a_notice_that_may_have_arrived_is_marked_and_tried_three_times(start_line, monkeypatch, clock):
    marked, line = [], start_line()

    def never_answer(_, part, envelope):
        marked.append(REPEAT_MARK in part.text)
        raise PlatformError("unknown", "no answer")

    monkeypatch.setattr(Console, "send", never_answer)
    line.fault("disk", DOWN)
    for _ in range(5):
        line.send_what_is_due()
        clock.advance(60)
    assert marked == [False, True, True]


def test_only_criticals_pass_and_one_waits_out_a_platform_that_is_down(start_line, said, monkeypatch, clock):
    def unreachable(*_):
        raise PlatformError("unreachable", "no route")

    line = start_line()
    recovery = Message("fine", severity=Severity.CRITICAL, evidence=Evidence("db", "resolved"))
    line.pass_on([("cron", Message("routine")), ("monitor", recovery), ("smoke", Message("in the hall"))])
    with monkeypatch.context() as outage:
        outage.setattr(Console, "send", unreachable)
        line.send_what_is_due()
    clock.advance(60)
    line.send_what_is_due()
    assert said == ["🔴 smoke — critical"]


def test_an_incident_that_is_retried_is_told_once_and_again_if_it_reopens():
    criticals, told = RefusedCriticals(), []
    for minute in range(180):
        if minute == 60:
            criticals.resolved("monitor", "db", minute * 60)
        if not 60 <= minute < 120:
            criticals.add("monitor", Message(f"down for {minute} min", evidence=Evidence("db")), minute * 60)
        told += [minute] * bool(criticals.take_due(minute * 60))
    assert told == [0, 120]


@pytest.mark.parametrize("seed", range(5))
def test_a_storm_is_a_few_short_messages_and_another_source_is_named_within_half_a_minute(seed):
    criticals, told, fire_at = RefusedCriticals(), {}, random.Random(seed).randrange(3000)
    for second in range(3600):
        criticals.add("storm", Message(f"{second} " + "x" * 5000), second)
        if second == fire_at:
            criticals.add("house", Message("fire"), second)
        if text := criticals.take_due(second):
            told[second] = text
    assert len(told) <= 12 and max(map(len, told.values())) <= 1000
    assert [at for at, text in told.items() if "house: fire" in text and at - fire_at <= 30]
