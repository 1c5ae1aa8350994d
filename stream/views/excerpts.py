"""Reads the words of many messages in bounded memory, however much is stored of them.

Events are decoded a megabyte at a time, and only what a chat message can show is kept: a glance at the evidence, and
whole texts for as long as a budget lasts. Deciders keep a gathered message within that budget, but an incident's
words can grow after it joins, and format 1 did not count them at all.
"""

from collections.abc import Iterable
from itertools import batched, islice
from typing import Any

import msgspec
from msgspec.structs import replace

from protocols.aggregates import MAX_CHARACTERS
from protocols.events import Event
from protocols.incidents import Key, Notice
from protocols.messages import Message
from stream.views.reader import IncidentRow, Member, Views, as_list

MAX_FACTS = 8
SLIM_TEXT = 2048
"""A *slim* event has no more text than this and, unless it is small, no evidence. Deciders need no more."""
_CHUNK_BYTES = 1 << 20
_INCIDENTS_AT_ONCE = 64
_KEPT = 200
_CUT = "… (cut short: `hushgate trace` has all of it)"
_SLIM = f"""CASE WHEN length(body) < {SLIM_TEXT} THEN body ELSE json_replace(json_remove(body, '$.payload.evidence'),
            '$.payload.text', substr(json_extract(body, '$.payload.text'), 1, {SLIM_TEXT})) END AS body"""
_FIRST_WORDS = f"""json_object(
    'text', substr(coalesce(json_extract(body, '$.payload.text'), ''), 1, {_KEPT}),
    'title', substr(json_extract(body, '$.payload.title'), 1, {_KEPT}),
    'severity', coalesce(json_extract(body, '$.payload.severity'), 'normal'),
    'choices', json(coalesce(json_extract(body, '$.payload.choices'), '[]')))"""


class Excerpts:
    """One for each message that is built."""

    def __init__(self, views: Views) -> None:
        self._views = views
        # The member that fills a message may overshoot its limit.
        self._budget = MAX_CHARACTERS + _CHUNK_BYTES

    def members(self, aggregate: int, *, newest: int = -1) -> list[Member]:
        return self._views.members(aggregate, newest=newest, read=self.events)

    def member_events(self, aggregate: int) -> list[Event[Any]]:
        return [member.event for member in self.members(aggregate)]

    def events(self, sequences: Iterable[int]) -> list[Event[Any]]:
        sql = """SELECT json_group_array(sequence) FROM (
                     SELECT sequence, sum(size) OVER (ORDER BY sequence) / ? AS chunk FROM (
                         SELECT sequence, length(CAST(body AS BLOB)) AS size FROM events
                         WHERE sequence IN (SELECT value FROM json_each(?)) LIMIT -1))
                 GROUP BY chunk ORDER BY chunk"""
        chunks = self._views.db.execute(sql, (_CHUNK_BYTES, as_list(sequences))).fetchall()
        return [self._trimmed(event) for (chunk,) in chunks for event in self._views.events(msgspec.json.decode(chunk))]

    def incidents(self, keys: Iterable[Key]) -> dict[Key, IncidentRow]:
        found = {}
        for some in batched(keys, _INCIDENTS_AT_ONCE, strict=False):
            for key, row in self._views.incidents(some).items():
                reading = row.incident.reading and self._afforded(row.incident.reading)
                found[key] = row._replace(incident=replace(row.incident, reading=reading))
        return found

    def _trimmed(self, event: Event) -> Event:
        if not isinstance(message := event.payload, Message):
            return event
        evidence = message.evidence and replace(message.evidence, evidence=self._glance(message.evidence.evidence))
        return replace(event, payload=replace(message, text=self._afforded(message.text), evidence=evidence))

    def _afforded(self, text: str) -> str:
        if len(text) <= max(self._budget, _KEPT + len(_CUT)):
            self._budget -= len(text)
            return text
        return text[:_KEPT] + _CUT

    def _glance(self, evidence: Any) -> Any:
        """One fact more than is shown, so that the message can say that there are others."""
        if not isinstance(evidence, dict):
            return None if evidence is None else _start_of(evidence)
        return {name[:_KEPT]: _start_of(value) for name, value in islice(evidence.items(), MAX_FACTS + 1)}


def slim_events(views: Views, sequences: Iterable[int]) -> list[Event[Any]]:
    sql = f"SELECT {_SLIM} FROM events WHERE sequence IN (SELECT value FROM json_each(?))"
    return views.select_events(sql, as_list(sequences))


def slim_members(views: Views, aggregate: int) -> list[Event[Any]]:
    sql = f"SELECT {_SLIM} FROM members CROSS JOIN events ON sequence = input WHERE members.aggregate = ?"
    return views.select_events(sql, aggregate)


def first_words(
    views: Views, aggregate: int, newest: int
) -> tuple[list[tuple[str, str, Message]], list[Event[Notice]]]:
    """Its plain members as source, flow and the start of the message, and its notices. SQLite does the cutting."""
    members = """FROM (SELECT input FROM members WHERE aggregate = ? ORDER BY input DESC LIMIT ?)
                 CROSS JOIN events ON sequence = input WHERE (json_extract(body, '$.kind') = 'incident.notice')"""
    sql = f"SELECT json_array(json_extract(body, '$.source'), flow, {_FIRST_WORDS}) AS state {members} IS 0"
    plain = views.states(tuple[str, str, Message], sql, aggregate, newest)
    return plain[::-1], views.select_events(f"SELECT body {members}", aggregate, newest)


def first_words_of(views: Views, sequence: int) -> Message:
    sql = f"SELECT {_FIRST_WORDS} AS state FROM events WHERE sequence = ?"
    return views.state(Message, sql, sequence) or Message("")


def _start_of(value: object) -> str:
    return (value if isinstance(value, str) else msgspec.json.encode(value).decode())[: 2 * _KEPT]
