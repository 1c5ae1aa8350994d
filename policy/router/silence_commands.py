"""Silences from chat: /silence, /silences, /unsilence, and the button on an incident."""

import re
from datetime import datetime, timedelta

from msgspec.structs import replace

from policy import silences
from policy.decisions import DecisionBuilder
from policy.router.silence_words import read_silence, split_words
from policy.wording.commands import command_mark
from policy.wording.silences import describe, period, what_it_matches
from protocols.aggregates import Aggregate
from protocols.events import Draft, Event
from protocols.inbound import Inbound, Reply, SilenceOffer
from protocols.intake import BadInput
from protocols.label_view import host_of, label_view
from protocols.matchers import BadMatcher, Matcher, Matchers, checked, one_of
from protocols.messages import Message
from protocols.record import GATEWAY
from protocols.silences import HOST_LABEL, Silence
from protocols.text import one_line, plural
from protocols.times import FOR_GOOD
from stream.reports.open_alerts import open_alerts
from stream.views import silences as stored

_MAX_LINES = 30
_MAX_HOSTS_OFFERED = 10
_LENGTHS = {"1 h": 3600, "1 day": 86400, "for good": None}


def obey(builder: DecisionBuilder, event: Event[Inbound], target: Aggregate | None) -> bool:
    """False if the message is none of these commands."""
    command = re.fullmatch(r"(?is)[/!](silences|silence|unsilence)(?:\s+(.*))?", event.payload.text.strip())
    if command is None:
        return False
    name, mark = command[1].lower(), command_mark(event.payload.platform)
    builder.record(event, "route", f"the command {name}")
    try:
        words = split_words(command[2] or "")
        if name == "silences":
            text = _listing(builder, stored.unexpired(builder.views, builder.now)) or "Nothing is silenced."
        elif name == "unsilence":
            text = _unsilence(builder, event, words)
        elif words:
            text = _add(builder, event, *read_silence(builder, words))
        elif target and _offer(builder, event, target):
            return True
        else:
            text = f"Name a host, an alert or a source: {mark}silence db1 2h, or {mark}silence db1 db2 22:00-23:00"
    except (BadInput, BadMatcher) as error:
        text = f"Nothing changed: {error}"
    builder.reply(event, event.payload.platform, text, silent=True)
    return True


def tapped(builder: DecisionBuilder, event: Event[Inbound], message: Aggregate, action: str) -> str | None:
    """What to tell whoever tapped, or None if the button is none of these."""
    if action == "silence":
        return "Choose what to silence." if _offer(builder, event, message) else "Already closed."
    replies = (member.payload for member in builder.views.member_events(message.id, newest=1))
    offers = next((reply.offers for reply in replies if isinstance(reply, Reply)), {})
    if (offer := offers.get(action)) is None:
        return None
    end = builder.now + timedelta(seconds=offer.seconds) if offer.seconds else FOR_GOOD
    try:
        text = _add(builder, event, checked(offer.matchers), builder.now, end)
    except (BadInput, BadMatcher) as error:
        return f"Nothing changed: {error}"
    builder.reply(event, event.payload.platform, text, silent=True)
    return "Silenced."


def _add(builder: DecisionBuilder, event: Event[Inbound], matchers: Matchers, start: datetime, end: datetime) -> str:
    now, platform = builder.now, event.payload.platform
    asked = silences.new_silence(matchers, start, end, now, f"you, on {platform}")
    # Asking again changes the end, so that a mistaken "for good" does not linger behind a shorter silence.
    alike = (each for each in stored.unexpired(builder.views, now) if each.matchers == matchers)
    if old := next((each for each in alike if max(each.starts_at, now) == max(asked.starts_at, now)), None):
        asked = replace(asked, starts_at=old.starts_at, comment=old.comment)
    *_, silence = changes = silences.changes_for(builder.views, asked, old, now)
    _append(builder, event, changes)
    only, alerts = silences.Silences([silence]), open_alerts(builder.views)
    lines = (
        f"🔕 Silenced {describe(matchers)} {period(silence, builder.settings, now)}, criticals too.",
        what_it_matches([said for incident, said in alerts if only.covering(incident.source, said, silence.starts_at)]),
        "" if silence.for_good else "What it holds back and is still open at the end pings then.",
        f"To undo: {command_mark(platform)}unsilence {silence.short_id}",
    )
    return "\n".join(filter(None, lines))


def _append(builder: DecisionBuilder, event: Event[Inbound], changes: list[Silence]) -> None:
    for silence in changes:
        builder.receipts.derive(Draft(GATEWAY, event.flow_id, silence))


def _listing(builder: DecisionBuilder, found: list[Silence]) -> str:
    lines = [
        f"• {each.short_id}: {describe(each.matchers)} {period(each, builder.settings, builder.now)}"
        + f" — {one_line(each.comment, 80)}" * bool(each.comment)
        for each in found[:_MAX_LINES]
    ]
    more = len(found) - len(lines)
    return "\n".join(lines + [f"… and {more:,} more: see `hushgate silence list`"] * bool(more))


def _unsilence(builder: DecisionBuilder, event: Event[Inbound], words: list[str]) -> str:
    live, mark = stored.unexpired(builder.views, builder.now), command_mark(event.payload.platform)
    if not live:
        return "Nothing is silenced."
    if not words and len(live) > 1:
        return f"Which? Send {mark}unsilence with its id, a name in it, or “all”.\n{_listing(builder, live)}"
    chosen = {} if words else {live[0].id: live[0]}
    for word in map(str.casefold, words):
        if not (found := {each.id: each for each in live if _is_called(each, word)}):
            raise BadInput(f"no silence is called “{one_line(word, 80)}”. {mark}silences lists them.")
        chosen |= found
    _append(builder, event, [each.expired(builder.now) for each in chosen.values()])
    ended = one_line("; ".join(describe(each.matchers) for each in chosen.values()), 600)
    return f"🔔 Ended {plural(len(chosen), 'silence')}: {ended}.\nWhat was held back and is still open pings now."


def _is_called(silence: Silence, word: str) -> bool:
    values = (value.casefold() for each in silence.matchers if not each.is_negative for value in each.alternatives)
    names = (name for value in values for name in (value, value.partition(".")[0], value.partition(":")[0]))
    return word == "all" or (len(word) >= len(silence.short_id) and silence.id.startswith(word)) or word in names


def _offer(builder: DecisionBuilder, event: Event[Inbound], message: Aggregate) -> bool:
    """Replies with a button for each thing to silence and each length. False if the message has nothing open."""
    incidents = builder.views.incidents_of(builder.views.member_events(message.id))
    reports = builder.views.events(incident.firing for incident in incidents if incident.ongoing)
    if not (alerts := [(each.source, each.payload) for each in reports if isinstance(each.payload, Message)]):
        return False
    scopes, platform = _scopes(alerts), event.payload.platform
    choices = ((scope, length) for scope in scopes for length in _LENGTHS)
    offers = {
        f"silence.{number}": SilenceOffer(f"{scope}, {length}", scopes[scope], _LENGTHS[length])
        for number, (scope, length) in enumerate(choices)
    }
    lines = ["Silence what, and for how long?", *(f"• {scope}: {describe(each)}" for scope, each in scopes.items())]
    advice = f"These have too little in common. Name what you mean, like {command_mark(platform)}silence db1 2h"
    builder.reply(event, platform, "\n".join(lines) if offers else advice, silent=True, offers=offers)
    return True


def _scopes(alerts: list[tuple[str, Message]]) -> dict[str, Matchers]:
    seen = [label_view(source, message) for source, message in alerts]
    scopes: dict[str, Matchers] = {}
    hosts = {host_of(labels) or "" for labels in seen}
    if all(hosts) and len(hosts) <= _MAX_HOSTS_OFFERED:
        scopes["This host" if len(hosts) == 1 else "These hosts"] = (one_of(HOST_LABEL, hosts),)
    if len({labels["alertname"] for labels in seen}) == 1:
        # As narrow as it can be: the same alert elsewhere, or at another severity, must still ping.
        own = alerts[0][1].labels if "alertname" in alerts[0][1].labels else {}
        names = [name for name in dict.fromkeys(("alertname", "source", "severity", *own)) if name in seen[0]]
        same = (Matcher(name, "=", seen[0][name]) for name in names if len({each.get(name) for each in seen}) == 1)
        where = scopes.get("These hosts", ())
        scopes["This alert" if where or len(hosts) == 1 else "This alert anywhere"] = (*same, *where)
    return scopes
