"""The chat commands. They need no model, and each is answered without sound, since the owner is looking."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from policy.deadlines import digest_due, review_holds
from policy.decisions import DIGEST, DecisionBuilder
from policy.questions import MAX_UNANSWERED
from policy.wording.commands import command_mark, help_for
from policy.wording.items import Style
from policy.wording.status import open_list, status
from protocols.aggregates import Aggregate
from protocols.events import Draft, Event
from protocols.inbound import AskReoffer, Inbound
from protocols.reports import Problem
from protocols.text import clip, one_line, plural, span
from protocols.times import parse_duration
from stream.reports.verdicts import verdicts

_LONGEST_MUTE = timedelta(days=30)
_LONGEST_ARGUMENT = 300


class Command(NamedTuple):
    name: str
    argument: str


def parse(text: str) -> Command | None:
    """Either mark works anywhere. Other words, such as a path, are just text."""
    match = re.fullmatch(
        r"[/!](status|open|questions|digest|mute|unmute|why|help|start)(?:\s+(.*))?", text.strip(), re.I | re.S
    )
    return Command(match[1].lower(), match[2] or "") if match else None


def obey(
    builder: DecisionBuilder,
    event: Event[Inbound],
    command: Command,
    target: Aggregate | None,
    problems: Callable[[], list[Problem]],
) -> None:
    platform = event.payload.platform
    if command.name == "digest" and (digest := builder.open_aggregate(DIGEST)):
        if not digest_due(builder, event, replace(digest, platforms=(platform,))):
            builder.reply(event, platform, "Nothing to report.", silent=True)
        return
    builder.record(event, "route", f"the command {command.name}")
    match command.name:
        case "status":
            text = how_things_stand(builder, problems())
        case "open":
            text = open_list(builder.views, builder.settings, builder.now)
        case "questions":
            text = _questions(builder, event, one_line(command.argument, _LONGEST_ARGUMENT))
        case "mute":
            text = _mute(builder, event, command.argument)
        case "unmute":
            text = _unmute(builder, event, _scope(builder, command.argument))
        case "why" if target:
            text = _why(builder, target)
        case "why":
            text = f"Send {command_mark(platform)}why as a reply to one of my messages."
        case _:
            text = help_for(platform)
    # The owner is looking already, so it is no ping.
    builder.reply(event, platform, text, silent=True)


def how_things_stand(builder: DecisionBuilder, problems: list[Problem]) -> str:
    return status(builder.views, Style(builder.settings, builder.now), problems, builder.mutes)


def _questions(builder: DecisionBuilder, event: Event[Inbound], words: str) -> str:
    """Sends the next few open questions that were never sent, of one source or with these words if any are given."""
    unsent, platform = builder.views.unsent_asks(words, MAX_UNANSWERED + 1), event.payload.platform
    for ask in unsent[:MAX_UNANSWERED]:
        builder.receipts.derive(Draft(ask.source, ask.flow_id, AskReoffer(ask.id, platform, 0, requested=True)))
    mark = command_mark(platform)
    if len(unsent) > MAX_UNANSWERED:
        return f"Sending five. More are waiting: send {mark}questions again, or add a source or some words to choose."
    if unsent:
        return f"Sending {plural(len(unsent), 'question')}."
    return f"No {'such ' * bool(words)}question waits to be sent. {mark}open lists those that are open."


def _mute(builder: DecisionBuilder, event: Event[Inbound], argument: str) -> str:
    name, length = one_line(argument, _LONGEST_ARGUMENT), timedelta(hours=1)
    if not _known_source(builder, name):
        words = name.split()
        # The longest ending that is a duration, so that "web 1 1h 30m" mutes "web 1".
        for start in range(len(words)):
            if (asked := parse_duration(" ".join(words[start:]).removeprefix("for "))) is not None:
                name, length = " ".join(words[:start]), asked
                break
        else:
            if words and re.fullmatch(r"[\d.]+[a-z]{0,6}", words[-1], re.I):
                return f"Nothing is muted: “{clip(words[-1], 40)}” is not a duration. Write one with a unit, like 2h."
    if not length:
        return "Nothing is muted: a mute must be longer than zero."
    name = _scope(builder, name)
    known = _known_source(builder, name)
    if not known and " " in name:
        mute = f"{command_mark(event.payload.platform)}mute"
        advice = f"Write it like {mute} 2h or {mute} backups 30m."
        return f"Nothing is muted: no source is called “{clip(name, 80)}”. {advice}"
    if length > _LONGEST_MUTE:
        return f"Nothing is muted: the longest mute is {span(_LONGEST_MUTE)}."
    source = known or name
    _change_mutes(builder, event, {**builder.mutes, source: builder.now + length})
    # It may be about to send for the first time, or it may be a typo.
    doubt = " No source of that name has sent anything yet." if name and not known else ""
    what = source or "everything"
    return f"Muted {what} for {span(length)}. Criticals still ping; the rest comes as one message then.{doubt}"


def _scope(builder: DecisionBuilder, name: str) -> str:
    """The empty name stands for every source."""
    return "" if name.casefold() in ("all", "everything") and not _known_source(builder, name) else name


def _known_source(builder: DecisionBuilder, name: str) -> str | None:
    configured = (source for source in builder.settings.sources if source.casefold() == name.casefold())
    return builder.views.source_named(name) or next(configured, None)


def _unmute(builder: DecisionBuilder, event: Event[Inbound], name: str) -> str:
    kept = {source: end for source, end in builder.mutes.items() if name and source.casefold() != name.casefold()}
    changed = kept != builder.mutes
    if changed:
        _change_mutes(builder, event, kept)
    if "" in kept:
        return f"Everything is still muted: {command_mark(event.payload.platform)}unmute by itself ends that."
    return "Unmuted." if changed else "That is not muted." if name else "Nothing is muted."


def _change_mutes(builder: DecisionBuilder, event: Event[Inbound], mutes: dict[str, datetime]) -> None:
    ended = {end for source, end in builder.mutes.items() if mutes.get(source) != end}
    builder.set_mutes(event, mutes)
    review_holds(builder, ended)


def _why(builder: DecisionBuilder, message: Aggregate) -> str:
    if message.reason == "digest":
        return f"It is the digest, which comes at {builder.settings.digest.at} if there is anything to say."
    members = builder.views.member_events(message.id, newest=3)
    now = builder.now.astimezone(builder.settings.timezone.info)
    found, lines = verdicts(builder.views, (each.sequence for each in members), now), []
    for member in members:
        verdict = found[member.sequence]
        unhindered = " Nothing held it back." * (verdict.outcome == "told" and not verdict.cause)
        lines.append(f"• {verdict.sentence}{unhindered}")
    return "\n".join([*lines, "More: `hushgate open`"])
