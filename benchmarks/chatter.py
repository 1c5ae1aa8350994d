"""Triage on real IRC logs: what reaches the agent, at what cost. Also rule-decided chatter a second, and memory.

Each log is one channel with no threads, replayed through triage's sorter and prompt on a simulated clock. Its busiest
nick is the owner, and a use of that nick is a mention. Joins, parts and the owner's own lines count in no figure.

The logs give minutes only. As logged, a minute's lines arrive together, which suits a batch. Spread evenly over their
minute they are nearer to life, so calls are counted both ways.

No line has a label, so nothing here says that a classifier is right. `hushgate model check --labelled` does.
"""

import asyncio
import gc
import re
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from itertools import count, groupby
from pathlib import Path
from typing import Any

import psutil

from actors.runtime.clock import SystemClock
from actors.triage.classifier import Classifier, configured, question
from benchmarks.report import Figure, skipped
from config import loader
from config.settings import Settings
from policy.triage.sorter import Sorter
from protocols.events import HOST, KINDS, Draft, Event, Origin, new_flow_id
from protocols.record import GATEWAY
from protocols.triage import ChannelMessage, Relayed
from replay.simulation import Simulation
from stream.store import Commit, Generation
from stream.views.reader import Views
from supervisors.gateway import Gateway
from tests.support.harness import write_config
from tests.support.process import Failed, wait_until
from tests.support.standins.model import FakeModel, sort_each

_WHERE = "IRC logs, such as the *.raw.txt of github.com/jkkummerfeld/irc-disentanglement (Kummerfeld et al., CC BY 4.0)"
_START = datetime(2027, 1, 4, 9, tzinfo=UTC)
_LINE = re.compile(r"\[(\d\d):(\d\d)\] <([^>]+)> (.*)")
_FLOOD = 30_000
_AT_ONCE = 50
_IN_FLIGHT = 4
Log = list[ChannelMessage]


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--chat", nargs="+", type=Path, default=[], metavar="FILE", help=_WHERE)
    help_ = "also replay --chat with this model, on an OpenAI-compatible server that wants no key"
    parser.add_argument("--chat-model", nargs=2, metavar=("URL", "ID"), help=help_)


def measure(options: Namespace) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(prefix="hushgate-benchmark-") as folder:
        yield from _flood(Path(folder))
        if options.chat:
            yield from _real_chatter(options, Path(folder))
        else:
            skipped(f"the replay of real chatter needs --chat: {_WHERE}")


def _real_chatter(options: Namespace, folder: Path) -> Iterator[Figure]:
    logged, spread = ([_read(path, spread=spread) for path in options.chat] for spread in (False, True))
    others = [message for log in logged for message in log if not message.by_owner]

    def replay(logs: list[Log], url: str | None = None, model: str = "stand-in-1", **debounce: int) -> Counter[str]:
        entry = {"base_url": url, "id": model, "max_tokens": 200}
        config = {"triage": {"model": "it", "debounce": debounce}, "models": {"it": entry}} if url else {}
        settings = loader.load(write_config(folder, **config))
        return sum((_replay(log, settings) for log in logs), Counter())

    def outcome(name: str, totals: Counter[str], target: int | None) -> Iterator[Figure]:
        yield Figure(f"{name}: reach the agent", 100 * totals["passed"] / len(others), "%", at_most=target)
        yield Figure(f"{name}: mentions missed", totals["missed"], at_most=0)

    def cost(name: str, totals: Counter[str], target: int | None = None) -> Iterator[Figure]:
        if not totals["calls"]:
            raise Failed("no line of these logs was left to the model, so there are no calls to compare")
        yield Figure(f"{name}: calls", totals["calls"])
        yield Figure(f"{name}: fewer calls", len(others) / totals["calls"], "times", at_least=target)
        yield Figure(f"{name}: tokens", totals["tokens"])

    yield Figure("other people's messages, and so calls at one each", len(others))
    yield Figure("of which mention the owner", sum(message.mentions_owner for message in others))
    yield from outcome("no model", replay(logged), 10)
    with FakeModel() as server:
        server.sorter = sort_each(_by_punctuation)
        alone = sum(len(asked.system + asked.user) + 16 for asked in (question([each], [], "") for each in others))
        yield Figure("stand-in, one call a message: tokens, at 4 characters", alone // 4)
        # The share is that of the stand-in's own rule, so no target applies.
        yield from outcome("stand-in", totals := replay(logged, server.url), None)
        yield from cost("stand-in, as logged", totals, 5)
        yield from cost("stand-in, spread", replay(spread, server.url))
        yield from cost("stand-in, spread, 60 s window", replay(spread, server.url, channel_window_s=60))
    if options.chat_model:
        name, totals = options.chat_model[1].rpartition("/")[2], replay(logged, *options.chat_model)
        yield from outcome(name, totals, 10)
        yield from cost(f"{name}, as logged", totals, 5)
        yield Figure(f"{name}: failed calls, whose messages are fyi", totals["failed"])


def _by_punctuation(text: str) -> str:
    """The stand-in is no model: a question that opens with nobody's name is actionable, and the rest is noise."""
    return "actionable" if text.rstrip().endswith("?") and not re.match(r"\S+[:,] ", text) else "noise"


def _read(path: Path, *, spread: bool) -> Log:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise Failed(f"{path}: {error.strerror}") from None
    if not (lines := [found.groups() for found in map(_LINE.match, text.splitlines()) if found]):
        raise Failed(f"{path} has no line like `[12:18] <nick> text`")
    ((owner, _),) = Counter(nick for _, _, nick, _ in lines).most_common(1)
    named = re.compile(rf"(?<!\w){re.escape(owner)}(?!\w)", re.IGNORECASE)
    messages, elapsed, last = [], 0, None
    for (hour, minute), group in groupby(lines, key=lambda line: line[:2]):
        stamp, said = int(hour) * 60 + int(minute), list(group)
        # The logs keep a twelve-hour clock.
        elapsed, last = elapsed + (0 if last is None else (stamp - last) % 720), stamp
        for index, (_, _, nick, words) in enumerate(said):
            at = _START + timedelta(minutes=elapsed + spread * index / len(said))
            fields = {"by_owner": nick == owner, "mentions_owner": nick != owner and bool(named.search(words))}
            messages.append(_message(len(messages), "ubuntu", nick, words, at, **fields))
    return messages


def _message(number: int, channel: str, nick: str, text: str, at: datetime, **fields: Any) -> ChannelMessage:
    ids = {"id": str(number), "message_id": str(number), "channel_id": channel, "author_id": nick}
    return ChannelMessage(platform="discord", text=text, sent_at=at, **ids, **fields)


def _replay(log: Log, settings: Settings) -> Counter[str]:
    totals = Counter[str]()
    with ExitStack() as stack:
        runner, chosen = stack.enter_context(asyncio.Runner()), configured(settings)
        if classifier := chosen and Classifier(chosen):
            stack.callback(lambda: runner.run(classifier.close()))

        def sort(views: Views, inputs: list[Event], settings: Settings, now: datetime) -> list[Draft]:
            sorter, event = Sorter(views, settings, now), inputs[0]
            if type(event.payload) is ChannelMessage:
                sorter.sort([event], no_model=None if classifier else "there is no model")
            elif (members := sorter.members_due(event)) and classifier:
                answer = runner.run(classifier.classify(question([each.payload for each in members], [], "")))
                categories = dict(zip((each.sequence for each in members), answer.categories, strict=False))
                sorter.close_batch(event, categories, answer.failure or "")
                totals.update(calls=1, tokens=answer.tokens, failed=bool(answer.failure))
            return sorter.drafts()

        simulation = stack.enter_context(closing(Simulation(settings, _START, deciders={"triage": sort})))
        for message in log:
            simulation.run_until(message.sent_at)
            simulation.append([Draft(GATEWAY, new_flow_id(), message)])
            simulation.settle()
        simulation.run_until(simulation.clock.now() + timedelta(hours=1))

        views = simulation.views
        sql = "SELECT body FROM events WHERE json_extract(body, '$.kind') = ?"
        heard, relayed = (views.select_events(sql, KINDS[kind]) for kind in (ChannelMessage, Relayed))
        sent = "SELECT 1 FROM members JOIN deliveries USING (aggregate) WHERE input = ? AND status = 'sent'"
        arrived = {
            each.payload.about for each in relayed if not each.payload.nudge and views.value(sent, each.sequence)
        }
        totals["missed"] = sum(each.payload.mentions_owner and each.sequence not in arrived for each in heard)
        totals["passed"] = views.value("SELECT count(*) FROM passed")
    return totals


def _flood(folder: Path) -> Iterator[Figure]:
    """The whole gateway in this process, fed as a listener feeds it. A third each: a bot, `always_noise`, and fyi."""
    numbers, text = count(), "Has anyone tried the new build on the staging cluster since the upgrade this morning?"
    origin, generation = Origin("discord", "benchmark", HOST), Generation("benchmark")

    def chatter(number: int) -> Commit:
        channel = "random" if number % 3 == 1 else f"team-{number % 20}"
        message = _message(number, channel, f"nick{number % 50}", text, _START, by_bot=number % 3 == 2)
        return Commit([Draft(GATEWAY, new_flow_id(), message)], origin, generation)

    rules = {"channels": {"discord": {"always_noise": ["random"]}}}
    settings = loader.load(write_config(folder, http={"listen": "127.0.0.1:0"}, triage=rules))
    with Gateway(settings, SystemClock(), print) as gateway:
        journal = gateway.services.journal

        def pour() -> tuple[float, float]:
            started, flying = time.perf_counter(), deque[Any]()
            for _ in range(_FLOOD // _AT_ONCE):
                flying.append(journal.submit([chatter(next(numbers)) for _ in range(_AT_ONCE)]))
                if len(flying) >= _IN_FLIGHT:
                    flying.popleft().result()
            flying[-1].result()
            wait_until(lambda: not journal.backlog, "every message to be decided")
            seconds = time.perf_counter() - started
            gc.collect()
            return seconds, psutil.Process().memory_info().rss / 1e6

        (_, warm), *rounds = pour(), pour(), pour()
    rate = len(rounds) * _FLOOD / sum(seconds for seconds, _ in rounds)
    yield Figure("rules: stored and decided, with no SDK in the way", rate, "/s", at_least=2000)
    yield Figure(f"rules: memory gained over {len(rounds) * _FLOOD:,} more", rounds[-1][1] - warm, "MB", at_most=10)
