"""Puts channel messages into the words that the owner is sent."""

from collections.abc import Sequence
from datetime import datetime

from protocols.aggregates import GAP_SECONDS
from protocols.events import Draft, Event
from protocols.text import clip, one_line, plural, span
from protocols.triage import ChannelMessage, Relayed

_MAX_TEXT = 1200
_SNIPPET = 200
_MAX_SNIPPETS = 5


def relay(heard: Sequence[Event[ChannelMessage]], *, private: bool) -> Draft[Relayed]:
    """All are of one thread or channel."""
    first = heard[0]
    text = clip(_text(first.payload), _MAX_TEXT) if len(heard) == 1 else _snippets(heard, len(heard))
    # A listener's catch-up brings messages that are hours old.
    age = first.recorded_at - first.payload.sent_at
    title = _title(heard) + f", {span(age)} ago" * (age.total_seconds() > GAP_SECONDS)
    said = first.payload
    # Bursts are counted by source. Chatter, a lively DM or a nudge must not use up the allowance of mentions.
    kind = "mentions" if said.mentions_owner else "dms" if said.direct else "chatter"
    relayed = Relayed(text, title=title, url=said.link, about=first.sequence, private=private, direct=kind == "dms")
    return Draft(f"{said.platform}-{kind}", first.flow_id, relayed)


def nudge(waiting: Sequence[Event[ChannelMessage]], now: datetime) -> Draft[Relayed]:
    waiting = sorted(waiting, key=lambda event: event.payload.sent_at)
    first = waiting[0]
    title = f"No reply for {span(now - first.recorded_at)}: {_title(waiting)}"
    text = one_line(_text(first.payload), _SNIPPET) if len(waiting) == 1 else _snippets(waiting, _MAX_SNIPPETS)
    relayed = Relayed(text, title=title, url=first.payload.link, about=waiting[-1].sequence, private=True, nudge=True)
    return Draft(f"{first.payload.platform}-nudges", first.flow_id, relayed)


def _title(heard: Sequence[Event[ChannelMessage]]) -> str:
    first = heard[0].payload
    others = len({event.payload.author_id for event in heard}) - 1
    who = first.author + f" and {plural(others, 'other')}" * bool(others)
    return f"{who} {'mentioned you ' * (first.mentions_owner and not first.direct)}in {first.where}"


def _snippets(heard: Sequence[Event[ChannelMessage]], limit: int) -> str:
    lines = [f"{event.payload.author}: {one_line(_text(event.payload), _SNIPPET)}" for event in heard[:limit]]
    return "\n".join(lines + [f"… and {len(heard) - limit:,} more"] * (len(heard) > limit))


def _text(message: ChannelMessage) -> str:
    return message.text.strip() or "(no text)"
