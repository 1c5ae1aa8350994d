"""No source and no message holds up another on the way to a platform."""

import random
import tracemalloc

import pytest

from actors.executor import building
from actors.executor.channel import Channel
from actors.executor.delivery import Deliverer
from config.settings import LiveSettings
from platforms.base import Limits, PlatformError
from policy.wording import parts
from protocols import aggregates
from tests.support.harness import DAILY_REMINDERS, observation
from tests.support.timeline import HOUR, MINUTE, Phone


@pytest.fixture
def paced(begin, monkeypatch):
    monkeypatch.setattr(Phone, "limits", Limits(text=4096, per_second=1, burst=4))
    return begin(burst={"free": 100_000})


def messages(source, count, **fields):
    return [{"source": source, "text": f"{source} {n}", **fields} for n in range(count)]


def deliverer_of(day):
    return day.simulation._deliverers["console"]


def restart_sender(day):
    simulation = day.simulation
    settings = LiveSettings(day.settings)
    channel = Channel("console", day.phone, day.views, simulation.append, settings, simulation.clock)
    simulation._deliverers["console"] = Deliverer(channel, set())
    simulation._woken.add("console")


def refuse(monkeypatch, when, error):
    send = Phone.send

    def choosy(phone, part, envelope):
        if when(part.text):
            raise error
        return send(phone, part, envelope)

    monkeypatch.setattr(Phone, "send", choosy)


# Order


def test_a_long_queue_from_one_source_delays_no_other_and_is_reported(paced):
    paced.send(*messages("flood", 400))
    paced.wait(20)
    before = len(paced.messages)
    paced.send(*messages("plain", 1), *messages("high", 1, severity="high"), *messages("fire", 1, severity="critical"))
    paced.wait(5)
    sources = [message.text.split()[-2] for message in paced.messages[before:]]
    assert sources[:4] == ["fire", "high", "flood", "plain"] and deliverer_of(paced).behind
    paced.wait(8 * MINUTE)
    assert not deliverer_of(paced).behind


@pytest.mark.parametrize("seed", range(5))
def test_waiting_sources_take_turns_and_each_keeps_its_order(paced, seed):
    chance = random.Random(seed)
    counts = {f"s{n}": chance.randint(1, 12) for n in range(6)}
    paced.go_down(5)
    paced.send(*(body for source, count in counts.items() for body in messages(source, count)))
    paced.wait(2 * MINUTE)
    numbers = [int(message.text.splitlines()[1].split()[1]) for message in paced.messages]
    assert numbers == sorted(numbers) and len(numbers) == sum(counts.values())


def test_the_work_for_a_message_does_not_grow_with_the_queue(paced):
    def work_for_ten(queued):
        paced.send(*messages(f"flood{queued}", queued))
        steps = []
        paced.views.db.set_progress_handler(lambda: steps.append(1), 100)
        paced.send(*messages(f"other{queued}", 10))
        paced.wait(10)
        paced.views.db.set_progress_handler(None, 0)
        return len(steps)

    assert 1.3 * work_for_ten(400) > work_for_ten(3000)


# Messages that cannot be built or sent


@pytest.mark.parametrize(("module", "name"), [(building, "read_contents"), (building, "compose"), (parts, "split")])
def test_a_message_that_cannot_be_built_arrives_short_and_its_incident_goes_on(day, monkeypatch, module, name):
    real, faults = getattr(module, name), [MemoryError()]

    def failing_once(*arguments):
        if faults:
            raise faults.pop()
        return real(*arguments)

    monkeypatch.setattr(module, name, failing_once)
    day.send(observation("disk", text="db1 is full", severity="critical"), {"source": "ci", "text": "built"})
    short, _ = day.expect("could not be sent in full\n• monitor (critical): disk: db1 is full", "built")
    assert "MemoryError" in short.text and day.incident("disk").notice is None
    day.wait(MINUTE)
    day.observe("disk", "resolved")
    day.wait(MINUTE)
    assert "• monitor (ended): disk" in short.text and "disk" in day.messages[-1].text


def test_a_message_that_kills_its_sender_is_set_aside_after_a_few_restarts(day, monkeypatch):
    compose = building.compose

    def deadly(contents, *arguments):
        if contents.items[0].source == "giant":
            raise SystemExit
        return compose(contents, *arguments)

    monkeypatch.setattr(building, "compose", deadly)
    with pytest.raises(SystemExit):
        day.send(*messages("giant", 1), *messages("small", 1))
    for _ in range(2):
        restart_sender(day)
        with pytest.raises(SystemExit):
            day.simulation.settle()
    restart_sender(day)
    day.simulation.settle()
    day.expect("• giant (normal): giant 0\nWhy: hushgate stopped", "small 0")


@pytest.mark.parametrize("error", [PlatformError("rejected", "no"), RuntimeError("secret")])
def test_words_that_are_never_taken_hold_up_nothing_and_their_source_is_named(day, monkeypatch, error):
    refuse(monkeypatch, lambda text: "cursed" in text, error)
    day.send({"source": "nas", "text": "cursed", "severity": "critical"}, *messages("ci", 1))
    assert any("ci 0" in message.text for message in day.messages)
    day.wait(MINUTE)
    assert "could not be sent in full\n• nas (critical)\nAll of it: `hushgate open`" in day.messages[-1].text
    assert not day.views.more_queued_than(0, "console") and not any("secret" in each.text for each in day.messages)


def test_a_platform_that_refuses_everything_for_an_hour_loses_no_words(day, monkeypatch):
    start = day.now
    refuse(monkeypatch, lambda _: (day.now - start).total_seconds() < HOUR, PlatformError("rejected", "no"))
    day.say(text := "word " * 100 + "end")
    day.wait(3 * HOUR)
    assert any(text in message.text for message in day.messages)


# Size


def heavy(n, shape):
    load = f"{n:03} " + "x" * 100_000
    if shape == "evidence":
        return {"source": "scan", "text": f"{n:03} found", "severity": "critical", "evidence": {"evidence": load}}
    return observation(f"disk{n:03}", text=load, severity="critical")


@pytest.mark.parametrize(("shape", "most"), [("evidence", range(25, 31)), ("incident", range(11))])
@DAILY_REMINDERS
def test_what_is_read_to_build_it_counts_towards_a_gathered_message_and_a_catch_up(day, monkeypatch, shape, most):
    monkeypatch.setattr(aggregates, "MAX_CHARACTERS", 500_000)
    day.go_down(10 * MINUTE)
    day.send(*(heavy(n, shape) for n in range(30)))
    day.wait(15 * MINUTE)
    assert day.views.value("SELECT max(n) FROM (SELECT count(*) AS n FROM members GROUP BY aggregate)") in most
    assert all(any(f"{n:03} " in message.text for message in day.messages) for n in range(30))


@pytest.mark.parametrize("shape", ["evidence", "incident"])
def test_a_giant_that_was_gathered_with_no_limit_is_built_in_little_memory(begin, monkeypatch, shape):
    monkeypatch.setattr(aggregates, "MAX_CHARACTERS", 1 << 40)
    monkeypatch.setattr("stream.views.excerpts.MAX_CHARACTERS", 0)
    day = begin()
    for start in range(0, 400, 50):
        day.send(*(heavy(n, shape) for n in range(start, start + 50)))
    tracemalloc.start()
    day.wait(MINUTE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000_000  # Of 40 MB that are stored.
    assert not any("could not be sent" in message.text for message in day.messages)
    assert all(any(f"{n:03} " in message.text for message in day.messages) for n in range(400))


@pytest.mark.parametrize("others", [30, 200, 2000])
@DAILY_REMINDERS
def test_a_critical_leads_a_catch_up_however_much_is_cut(begin, others):
    day = begin(sources={"smoke-alarm": {"severity": "critical"}})
    day.go_down(20 * MINUTE)
    day.send(*(observation(f"job{n}", text="it failed " * 20) for n in range(others)), *messages("ci", others))
    day.wait(10 * MINUTE)
    day.say("Smoke in the kitchen", "smoke-alarm")
    day.wait(15 * MINUTE)
    (catch_up,) = day.expect("Catch-up")
    assert catch_up.heading.startswith("🔴 smoke-alarm: Smoke in the kitchen")
