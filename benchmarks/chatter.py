"""Triage on real IRC logs: what reaches the agent, at what cost. Also rule-decided chatter a second, and memory.

Each log is one channel, replayed through the production wiring on a simulated clock, with its busiest nick as the
owner. A use of that nick is a mention. The logs give minutes only, so each minute's lines are spread evenly over it.
Joins and parts are left out: as a bot's messages they would flatter every share.

No message has a label, so nothing here says that a classifier is right. `hushgate model check --labelled` does.
"""

import gc
import re
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from datetime import UTC, datetime, timedelta
from itertools import count, groupby
from pathlib import Path
from typing import Any

import psutil

from benchmarks.process import Failed, wait_until, write_config
from benchmarks.report import Figure, skipped
from protocols.events import HOST, KINDS, Draft, Origin, new_flow_id
from protocols.record import GATEWAY
from protocols.triage import ChannelMessage, Relayed
from tests.standins.model import FakeModel, sort_each

_WHERE = (
    "IRC logs, such as data/dev/*.raw.txt of github.com/jkkummerfeld/irc-disentanglement (Kummerfeld et al., CC BY 4.0)"
)
_START = datetime(2027, 1, 4, 9, tzinfo=UTC)
_LINE = re.compile(r"\[(\d\d):(\d\d)\] <([^>]+)> (.*)")
_FLOOD = 30_000
_AT_ONCE = 50
_IN_FLIGHT = 4


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--chat", nargs="+", type=Path, default=[], metavar="FILE", help=_WHERE)
    help_ = "also replay --chat with this model, on an OpenAI-compatible server that wants no key"
    parser.add_argument("--chat-model", nargs=2, metavar=("URL", "ID"), help=help_)


def measure(options: Namespace) -> Iterator[Figure]:
    yield from _flood()
    if not options.chat:
        skipped(f"the replay of real chatter needs --chat: {_WHERE}")
        return
    logs = [_read(path) for path in options.chat]
    yield Figure("messages replayed", sum(map(len, logs)))
    yield Figure("of which mention the owner", sum(each.mentions_owner for log in logs for each in log))
    yield from _figures("no model", logs, None)
    with FakeModel() as model:
        model.sorter = sort_each(_by_punctuation)
        yield from _figures("stand-in", logs, (model.url, "stand-in-1"))
        yield from _tokens_saved(logs, model)
    if options.chat_model:
        yield from _figures(options.chat_model[1].rpartition("/")[2], logs, options.chat_model)


def _by_punctuation(text: str) -> str:
    """The stand-in is no model: a question that opens with nobody's name is actionable, and the rest is noise."""
    return "actionable" if text.rstrip().endswith("?") and not re.match(r"\S+[:,] ", text) else "noise"


def _read(path: Path) -> list[ChannelMessage]:
    try:
        lines = [found.groups() for found in map(_LINE.match, path.read_text(errors="replace").splitlines()) if found]
    except OSError as error:
        raise Failed(f"{path}: {error.strerror}") from None
    if not lines:
        raise Failed(f"{path} has no line like `[12:18] <nick> text`")
    ((owner, _),) = Counter(nick for _, _, nick, _ in lines).most_common(1)
    named = re.compile(rf"(?<!\w){re.escape(owner)}(?!\w)", re.IGNORECASE)
    messages, elapsed, last = [], 0, None
    for (hour, minute), group in groupby(lines, key=lambda line: line[:2]):
        # The logs keep a twelve-hour clock.
        stamp, said = int(hour) * 60 + int(minute), list(group)
        elapsed, last = elapsed + (0 if last is None else (stamp - last) % 720), stamp
        for index, (_, _, nick, text) in enumerate(said):
            at, mention = _START + timedelta(minutes=elapsed + index / len(said)), bool(named.search(text))
            fields = {"by_owner": nick == owner, "mentions_owner": mention and nick != owner}
            messages.append(_message(len(messages), "ubuntu", nick, text, at, **fields))
    return messages


def _message(number: int, channel: str, nick: str, text: str, at: datetime, **fields: Any) -> ChannelMessage:
    ids = {"id": str(number), "message_id": str(number), "channel_id": channel, "author_id": nick}
    return ChannelMessage(platform="discord", text=text, sent_at=at, **ids, **fields)


def _figures(name: str, logs: list[list[ChannelMessage]], model: tuple[str, str] | None) -> Iterator[Figure]:
    totals = sum((_replay(log, model) for log in logs), Counter())
    messages = sum(not each.by_owner for log in logs for each in log)
    yield Figure(f"{name}: share of others' messages that reach the agent", 100 * totals["passed"] / messages, "%", 10)
    yield Figure(f"{name}: mentions missed", totals["missed"], at_most=0)
    if model:
        yield Figure(f"{name}: calls", totals["calls"])
        yield Figure(f"{name}: calls that failed", totals["failed"])
        yield Figure(f"{name}: fewer calls than one a message", messages / totals["calls"], "times", at_least=5)
        yield Figure(f"{name}: tokens", totals["tokens"])


def _tokens_saved(logs: list[list[ChannelMessage]], model: FakeModel) -> Iterator[Figure]:
    from actors.triage.classifier import question

    alone = (question([each], [], "") for log in logs for each in log if not each.by_owner)
    ratio = sum(len(asked.system + asked.user) for asked in alone) / sum(len(call.prompt) for call in model.calls)
    yield Figure("stand-in: less prompt text than one call a message", ratio, "times")


def _replay(log: list[ChannelMessage], model: tuple[str, str] | None) -> Counter[str]:
    from actors.kit.clock import SimulatedClock
    from protocols.judgment import TokensSpent

    config: dict[str, Any] = {"agent": {"daily_tokens": 10**9}, "heartbeat": {"refresh_ms": 590_000, "ttl_ms": 600_000}}
    if model:
        config |= {
            "triage": {"model": "it"},
            "models": {"it": {"base_url": model[0], "id": model[1], "max_tokens": 200}},
        }
    clock = SimulatedClock(_START)
    with _gateway(clock, **config) as gateway:

        def run_until(end: datetime) -> None:
            while True:
                wait_until(
                    lambda: gateway.settle() or not gateway.node("triage").actor.describe()["calls"],
                    "a call",
                    90,
                    0.001,
                )
                gateway.settle()
                if clock.now() >= end:
                    return
                clock.advance(max(0.001, (min(gateway.views.next_timer(), end) - clock.now()).total_seconds()))
                gateway.gateway.services.lease.renew(600)

        for message in log:
            run_until(message.sent_at)
            _submit(gateway, [message]).result()
        run_until(clock.now() + timedelta(minutes=2))

        def stored(kind: type) -> list[Any]:
            sql = "SELECT body FROM events WHERE json_extract(body, '$.kind') = ?"
            return gateway.views.select_events(sql, KINDS[kind])

        relayed = {event.payload.about for event in stored(Relayed) if not event.payload.nudge}
        spent = [event.payload for event in stored(TokensSpent) if event.payload.tokens or event.payload.failure]
        return Counter(
            passed=gateway.views.value("SELECT count(*) FROM passed"),
            missed=sum(each.payload.mentions_owner and each.sequence not in relayed for each in stored(ChannelMessage)),
            calls=len(spent),
            failed=sum(bool(each.failure) for each in spent),
            tokens=sum(each.tokens for each in spent),
        )


def _flood() -> Iterator[Figure]:
    """The whole gateway in this process, fed as a listener feeds it. A third each: a bot, a muted channel, and fyi."""
    from actors.kit.clock import SystemClock

    numbers, text = count(), "Has anyone tried the new build on the staging cluster since the upgrade this morning?"

    def chatter(number: int) -> ChannelMessage:
        channel = "random" if number % 3 == 1 else f"team-{number % 20}"
        return _message(number, channel, f"nick{number % 50}", text, _START, by_bot=number % 3 == 2)

    with _gateway(SystemClock(), triage={"channels": {"discord": {"always_noise": ["random"]}}}) as gateway:

        def pour() -> tuple[float, float]:
            started, flying = time.perf_counter(), deque[Any]()
            for _ in range(_FLOOD // _AT_ONCE):
                flying.append(_submit(gateway, [chatter(next(numbers)) for _ in range(_AT_ONCE)]))
                if len(flying) >= _IN_FLIGHT:
                    flying.popleft().result()
            flying[-1].result()
            wait_until(lambda: not gateway.gateway.services.journal.backlog, "every message to be decided")
            seconds = time.perf_counter() - started
            gc.collect()
            return seconds, psutil.Process().memory_info().rss / 1e6

        (_, warm), *rounds = pour(), pour(), pour()
    name = f"rules: stored and decided, {_AT_ONCE} a write"
    yield Figure(name, len(rounds) * _FLOOD / sum(seconds for seconds, _ in rounds), "/s", at_least=2000)
    yield Figure(f"rules: memory gained over {len(rounds) * _FLOOD:,} more", rounds[-1][1] - warm, "MB", at_most=10)


@contextmanager
def _gateway(clock: Any, **config: Any) -> Iterator[Any]:
    from config import loader
    from tests.harness import InProcess

    with ExitStack() as resources:
        folder = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="hushgate-benchmark-")))
        # The console is the platform, and what it prints is not the benchmark's output.
        resources.enter_context(redirect_stdout(resources.enter_context((folder / "console").open("w"))))
        settings = loader.load(write_config(folder, http={"listen": "127.0.0.1:0"}, **config))
        yield resources.enter_context(InProcess(settings, clock))


def _submit(gateway: Any, messages: list[ChannelMessage]) -> Any:
    from stream.store import Commit, Tenure

    drafts = [Draft(GATEWAY, new_flow_id(), message) for message in messages]
    return gateway.gateway.services.journal.submit(
        [Commit(drafts, Origin("discord", "benchmark", HOST), Tenure("benchmark"))]
    )
