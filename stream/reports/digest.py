"""What a digest has to say besides its members, read from live state."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from protocols.aggregates import Aggregate
from protocols.events import Event
from protocols.incidents import Incident, Status
from protocols.messages import Message
from stream.views.chatter import Chatter, chatter_of
from stream.views.reader import Views

MAX_LISTED = 2000
LOUD_DAY = 24


class DigestFacts(NamedTuple):
    asks: list[Event[Message]]
    open: list[Incident]
    unlisted_open: int
    closed: list[Incident]
    """Those that ended with no ping to say so, and those that were only ever reported good."""
    loudest: Sequence[tuple[str, int]]
    """Pings by source, on a loud day only."""
    chatter: Chatter

    @property
    def news(self) -> bool:
        """Noise alone is not worth a message."""
        talk = self.chatter.unanswered, self.chatter.from_bots, self.chatter.channels
        return any((self.asks, self.open, self.closed, self.loudest, *talk))


def digest_facts(views: Views, digest: Aggregate, now: datetime) -> DigestFacts:
    written_at = digest.closed_at or now

    def listed(status: Status, since: datetime | None) -> list[Incident]:
        # An edit of a digest adds nothing new. A reopening stays, or an older digest would have the last word.
        found = views.incidents_by_status(status, since, MAX_LISTED)
        return [incident for incident in found if incident.opened_at <= written_at or incident.follows]

    def unheard(incident: Incident) -> bool:
        ended_since = incident.closed_at is not None and incident.closed_at > written_at
        return ended_since or (incident.notice is None and incident.told != incident.displayed)

    asks = views.open_asks(MAX_LISTED)
    pings = views.pings_by_source(written_at - timedelta(days=1), written_at)
    return DigestFacts(
        asks=[ask for ask in asks if ask.recorded_at <= written_at and not ask.payload.expired(now)],
        open=listed("open", None),
        unlisted_open=max(0, views.count_open_incidents() - MAX_LISTED),
        closed=[
            *filter(unheard, listed("resolved", digest.opened_at)),
            *listed("stale", digest.opened_at),
            *listed("all-good", digest.opened_at),
        ],
        loudest=pings if sum(count for _, count in pings) > LOUD_DAY else (),
        chatter=chatter_of(views, digest),
    )
