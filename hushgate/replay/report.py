"""Runs a replay behind a progress bar, and prints what came of it."""

import sys
import textwrap
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from datetime import UTC, datetime, time
from pathlib import Path

import typer

from config.settings import Settings
from config.values import Duration
from hushgate.client import Failure, Target
from hushgate.output import print_json, say, warn
from hushgate.replay.demo_day import demo_day
from hushgate.replay.from_file import Advance, read_lines, replay
from hushgate.replay.from_history import compare
from protocols.encoding import as_utf8
from protocols.reports import ReplayedMessage
from protocols.text import plural
from replay.deciders import Decider
from replay.model_judge import ModelDown, ModelJudge
from stream.views.reader import Views


@contextmanager
def judging(settings: Settings, spend_tokens: bool) -> Iterator[Decider | None]:
    if not spend_tokens:
        yield None
        if settings.agent.model:
            warn(f"The rules judged, not {settings.agent.model}; --spend-tokens asks the model.")
        return
    with closing(ModelJudge(settings)) as judge:
        try:
            yield judge.decide
        except ModelDown as error:
            raise Failure(f"the replay stopped: {error}") from None
        finally:
            warn(f"{plural(judge.tokens, 'token')} spent; {plural(judge.failed_turns, 'turn')} failed and went raw.")


def of_messages(file: Path | None, settings: Settings, judge: Decider | None, as_json: bool) -> None:
    """With no file, the made-up day."""
    if file is None:
        zone = settings.timezone.info
        arrivals = demo_day(datetime.combine(datetime.now(zone), time(), zone))
    else:
        with nullcontext(sys.stdin.buffer) if str(file) == "-" else file.open("rb") as lines:
            arrivals = read_lines(as_utf8(lines.read()).splitlines())
    with _progress(len(arrivals)) as advance:
        report = replay(arrivals, settings, judge, advance, edits=as_json)
    if as_json:
        print_json(report)
        return
    for message in report.messages:
        if message.ping:
            say(_entry(message, settings))
    rate = f" ({report.pings / report.days:.1f} a day)" if report.days else ""
    say(f"\n{plural(report.inputs, 'input')} made {plural(report.pings, 'ping')}{rate}")


def of_history(since: str, target: Target, settings: Settings, judge: Decider | None, as_json: bool) -> None:
    with stored_history(since, target) as (live, start_at, now), _progress(live.head()) as advance:
        report = compare(live, start_at, now, settings, judge, advance)
    if as_json:
        print_json(report)
        return
    changes = [("-", message) for message in report.removed] + [("+", message) for message in report.added]
    for sign, message in sorted(changes, key=lambda change: change[1].at):
        say(f"{sign} {_entry(message, settings)}")
    start, end = (f"{at.astimezone(settings.timezone.info):%Y-%m-%d %H:%M}" for at in (report.since, report.until))
    say("\n" * bool(changes) + f"{plural(report.inputs, 'input')} from {start} to {end}")
    for who, pings in (("really sent", report.sent_pings), ("this config", report.pings)):
        say(f"{who}: {plural(pings, 'ping')} ({pings / report.days:.1f} a day)")
    held = f"; {report.still_held:,} would still be held" * bool(report.still_held)
    say(f"It adds {len(report.added):,} and removes {len(report.removed):,}{held}." if changes else "Nothing changes.")


@contextmanager
def stored_history(since: str, target: Target) -> Iterator[tuple[Views, datetime, datetime | None]]:
    """The store, the time that `--since` means, and the present, which is None if no gateway is running."""
    try:
        length = Duration.parse(since).length
    except ValueError as error:
        raise Failure(f"--since: {error}") from None
    now = datetime.now(UTC)
    with target.open_store() as live:
        if not live.head():
            raise Failure("the store holds no history yet")
        yield live, now - length, now if target.folder().running() else None


@contextmanager
def _progress(total: int) -> Iterator[Advance]:
    with typer.progressbar(length=total, label="Replaying", file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
        yield lambda count: bar.update(min(count, total - bar.pos))


def _entry(message: ReplayedMessage, settings: Settings) -> str:
    first, _, rest = message.text.partition("\n")
    at = message.at.astimezone(settings.timezone.info)
    return f"{at:%Y-%m-%d %H:%M:%S}  {first}\n{textwrap.indent(rest, '    ')}".rstrip()
