"""Queries of triage's views: other people's chat messages, for the digest and for nudges."""

from collections.abc import Iterable
from typing import NamedTuple

from protocols.aggregates import Aggregate
from protocols.triage import FROM_BOTS, TOP_LEVEL, Category, ChannelMessage
from stream.views.reader import Views, as_list

_MAX_UNANSWERED = 20
_MAX_FROM_BOTS = 10
_MAX_CHANNELS = 8
_MAX_THREADS = 3
_MAX_NOISY = 5
_AWAITED_SECONDS = 2 * 86400

# A reaction may be timed by our clock and its message by the platform's, so that one is allowed a minute.
_ANSWERED = f"""EXISTS (
    SELECT 1 FROM owner_acts WHERE owner_acts.place = passed.place
    AND answers IN (message_id, conversation, iif(threaded, NULL, '{TOP_LEVEL}'))
    AND at >= sent_at - iif(answers = message_id, 60, 0.001))"""


class Preferences(NamedTuple):
    muted: frozenset[str] = frozenset()
    always: frozenset[str] = frozenset()


class Thread(NamedTuple):
    sequence: int
    newest: ChannelMessage
    messages: int
    by_model: bool


class Channel(NamedTuple):
    where: str
    messages: int
    threads: list[Thread]


class Chatter(NamedTuple):
    """A digest's share of other people's talk. Its size does not depend on how much was said."""

    unanswered: list[tuple[ChannelMessage, int]]
    """Each conversation's newest message, and how many wait."""
    unlisted_unanswered: int
    from_bots: list[Thread]
    unlisted_from_bots: int
    channels: list[Channel]
    unlisted_channels: int
    noise: int
    noisiest: list[tuple[str, int]]


def channel_messages(views: Views, sequences: Iterable[int]) -> dict[int, ChannelMessage]:
    """Whatever has been pruned, or is no channel message, is left out."""
    return {event.sequence: event.payload for event in views.events(sequences) if type(event.payload) is ChannelMessage}


def read_preferences(views: Views) -> Preferences:
    rows = views.db.execute("SELECT rule, subject FROM preferences").fetchall()
    return Preferences(*(frozenset(subject for rule, subject in rows if rule == name) for name in ("mute", "always")))


def read_corrections(views: Views) -> list[tuple[ChannelMessage, Category]]:
    filed = dict(views.db.execute("SELECT message, category FROM corrections"))
    return [(message, filed[sequence]) for sequence, message in channel_messages(views, filed).items()]


def passed_before(views: Views, messages: Iterable[ChannelMessage]) -> dict[tuple[str, str], bool]:
    """By place and id, those that the owner was already told of, and whether as a mention or DM."""
    sql = """SELECT place, message_id, max(personal) FROM json_each(?) CROSS JOIN passed
             ON place = json_extract(value, '$[0]') AND message_id = json_extract(value, '$[1]') GROUP BY 1, 2"""
    keys = as_list((message.place, message.message_id) for message in messages)
    return {(place, id_): bool(personal) for place, id_, personal in views.db.execute(sql, [keys])}


def answered(views: Views, sequences: Iterable[int]) -> set[int]:
    sql = f"SELECT message FROM passed WHERE message IN (SELECT value FROM json_each(?)) AND {_ANSWERED}"
    return {sequence for (sequence,) in views.db.execute(sql, [as_list(sequences)])}


def awaiting_answer(views: Views, platform: str, limit: int) -> list[ChannelMessage]:
    """The newest unanswered mentions and DMs, of those recent enough for a nudge or a digest to be still to come."""
    sql = f"""SELECT message FROM passed INDEXED BY passed_of_age
              WHERE noted_at >= (SELECT max(noted_at) FROM passed) - {_AWAITED_SECONDS}
              AND personal AND place LIKE ? || '/%' AND NOT {_ANSWERED} ORDER BY message DESC LIMIT ?"""
    return list(channel_messages(views, [each for (each,) in views.db.execute(sql, [platform, limit])]).values())


def awaits_sending(views: Views, flow: str) -> bool:
    """Whether what was relayed on it is held, or queued for a platform."""
    sql = """SELECT 1 FROM events
                 CROSS JOIN members ON input = sequence CROSS JOIN aggregates ON aggregates.id = members.aggregate
             WHERE flow = ? AND json_extract(state, '$.reason') != 'nudge' AND (open OR EXISTS (
                 SELECT 1 FROM deliveries WHERE aggregate = aggregates.id AND +status = 'queued'))"""
    return bool(views.value(sql, flow))


def chatter_of(views: Views, digest: Aggregate) -> Chatter:
    db, id_ = views.db, digest.id if digest.closed_at else 0
    waiting = db.execute(
        f"""SELECT max(message), count(*), count(*) OVER () FROM passed
            WHERE digest = ? AND personal AND NOT {_ANSWERED}
            GROUP BY place, conversation ORDER BY min(message) LIMIT ?""",
        (id_, _MAX_UNANSWERED),
    ).fetchall()
    newest = channel_messages(views, (sequence for sequence, _, _ in waiting))
    # The quietest first: a word in a quiet channel is news, and a busy one would always crowd it out.
    places = db.execute(
        """SELECT place, name, sum(fyi), count(*) OVER () FROM shelved WHERE digest = ? AND fyi AND place != ?
           GROUP BY place ORDER BY 3, 1 LIMIT ?""",
        (id_, FROM_BOTS, _MAX_CHANNELS),
    ).fetchall()
    noisy = db.execute(
        """SELECT name, sum(noise), sum(sum(noise)) OVER () FROM shelved WHERE digest = ? AND noise
           GROUP BY place ORDER BY 2 DESC, 1 LIMIT ?""",
        (id_, _MAX_NOISY),
    ).fetchall()
    from_bots = _threads(views, id_, FROM_BOTS, _MAX_FROM_BOTS)
    all_from_bots = views.value("SELECT count(*) FROM shelved WHERE digest = ? AND place = ?", id_, FROM_BOTS)
    return Chatter(
        unanswered=[(newest[sequence], count) for sequence, count, _ in waiting if sequence in newest],
        unlisted_unanswered=waiting[0][2] - len(newest) if waiting else 0,
        from_bots=from_bots,
        unlisted_from_bots=all_from_bots - len(from_bots),
        channels=[Channel(name, count, _threads(views, id_, place, _MAX_THREADS)) for place, name, count, _ in places],
        unlisted_channels=places[0][3] - len(places) if places else 0,
        noise=noisy[0][2] if noisy else 0,
        noisiest=[(name, count) for name, count, _ in noisy],
    )


def _threads(views: Views, digest: int, place: str, limit: int) -> list[Thread]:
    sql = "SELECT newest, fyi, by_model FROM shelved WHERE digest = ? AND place = ? AND fyi ORDER BY 2 DESC, 1 LIMIT ?"
    rows = views.db.execute(sql, (digest, place, limit)).fetchall()
    said = channel_messages(views, (sequence for sequence, _, _ in rows))
    return [Thread(number, said[number], count, bool(by_model)) for number, count, by_model in rows if number in said]
