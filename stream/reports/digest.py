"""What a digest has to say besides its members, read from live state."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import reduce
from operator import add
from typing import NamedTuple

from protocols.aggregates import Aggregate
from protocols.events import Event
from protocols.incidents import Incident, Key, Status, Unheard
from protocols.messages import Message, Severity
from stream.reports.advice import OfferedAdvice, advice_in_digest
from stream.reports.kept_quiet import KeptQuiet, kept_quiet
from stream.views.chatter import Chatter, chatter_of
from stream.views.excerpts import Excerpts
from stream.views.reader import Views

MAX_LISTED = 2000
LOUD_DAY = 24


class DigestFacts(NamedTuple):
    asks: list[Event[Message]]
    open: list[Incident]
    unlisted_open: int
    closed: list[Incident]
    """Those that ended with no ping to say so, and those that were only ever reported good."""
    unlisted_closed: int
    unheard: dict[Key, Unheard]
    """For incidents of either list, the outages that made no ping."""
    loudest: Sequence[tuple[str, int]]
    """Pings by source, on a loud day only."""
    chatter: Chatter
    kept_quiet: Sequence[KeptQuiet] = ()
    """By each rule and silence."""
    advice: OfferedAdvice | None = None

    @property
    def news(self) -> bool:
        """Noise alone is not worth a message."""
        talk = self.chatter.unanswered, self.chatter.from_bots, self.chatter.channels
        return any(
            (self.asks, self.open, self.closed, self.unlisted_closed, self.loudest, self.kept_quiet, self.advice, *talk)
        )


def digest_facts(views: Views, digest: Aggregate, now: datetime) -> DigestFacts:
    written_at = digest.closed_at or now

    def listed(status: Status, since: datetime | None) -> list[Incident]:
        # An edit of a digest adds nothing new. A reopening stays, or an older digest would have the last word.
        found = views.incidents_by_status(status, since, MAX_LISTED)
        found = [each for each in found if not (each.held and each.held.cause == "drop")]
        return [incident.upgraded() for incident in found if incident.opened_at <= written_at or incident.follows]

    def untold(incident: Incident) -> bool:
        ended_since = incident.closed_at is not None and incident.closed_at > written_at
        return ended_since or (incident.notice is None and incident.told != incident.displayed)

    still_open, resolved = listed("open", None), listed("resolved", digest.opened_at)
    # A crash loop is still open, even if it is up at this moment.
    still_open += [each for each in resolved if each.between_runs]
    resolved = [each for each in resolved if not each.between_runs]
    stale = listed("stale", digest.opened_at)
    tallies = ((each.key, _unheard(each, digest.opened_at, written_at)) for each in (*still_open, *resolved, *stale))
    unheard = {key: tally for key, tally in tallies if tally}
    sql = "SELECT count(*) FROM incidents WHERE status = 'resolved' AND moved_at >= ?"
    asks = views.open_asks(MAX_LISTED, Excerpts(views).events)
    pings = views.pings_by_source(written_at - timedelta(days=1), written_at)
    return DigestFacts(
        asks=[ask for ask in asks if ask.recorded_at <= written_at and not ask.payload.expired(now)],
        open=still_open,
        unlisted_open=max(0, views.count_open_incidents() - MAX_LISTED),
        closed=[
            *(each for each in resolved if each.key in unheard or untold(each)),
            *stale,
            *listed("all-good", digest.opened_at),
        ],
        unlisted_closed=max(0, views.value(sql, digest.opened_at.timestamp()) - MAX_LISTED),
        unheard=unheard,
        loudest=pings if sum(count for _, count in pings) > LOUD_DAY else (),
        chatter=chatter_of(views, digest),
        advice=advice_in_digest(views, digest.id),
        kept_quiet=kept_quiet(views, digest.opened_at, written_at),
    )


def _unheard(incident: Incident, start: datetime, end: datetime) -> Unheard | None:
    # A ping that is on its way will tell of the last outage. A low incident's notice is this digest.
    announced = incident.notice not in (None, "recovery") and incident.severity is not Severity.LOW
    tallies = filter(None, (*incident.unheard, None if announced else incident.unheard_now))
    found = [tally for tally in tallies if tally.last_at >= start and tally.first_at <= end]
    return reduce(add, found) if found else None
