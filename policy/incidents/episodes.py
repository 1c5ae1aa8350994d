"""Tells one episode of a condition from the next, by the start that its sender gives.

A resolution can be lost, or repeated late. Without this, a new outage would pass for a repeat of an acknowledged one,
and an old resolution would close a live one. Starts are compared only with starts, so the sender's clock may be wrong.
"""

from datetime import datetime, timedelta

from protocols.events import fingerprint
from protocols.incidents import Episode, Incident
from protocols.messages import Evidence
from protocols.prometheus import NEVER

# The two halves of a pair evaluate a rule at different moments.
_CLEARLY = timedelta(minutes=1)
_SAME_CAUSE = timedelta(hours=1)
_LONGEST_LAPSE = timedelta(hours=1)


def noted(episode: Episode | None, evidence: Evidence) -> Episode | None:
    """The episode, after a firing that belongs to it."""
    start = evidence.started_at
    if start is None or (episode and start <= episode.latest_start):
        return episode
    return Episode(episode.start if episode else start, start, _cause(evidence))


def begins_another(stored: Incident, evidence: Evidence, now: datetime) -> bool:
    start, episode, watch = evidence.started_at, stored.episode, stored.watch
    # A restarted Prometheus gives a new start to an alert that never stopped.
    if start is None or (watch and now < watch.ends_at < NEVER):
        return False
    if episode is None:
        return start - stored.last_observed_at > _CLEARLY
    if evidence.cause is None:
        return start - episode.latest_start > _CLEARLY
    # Uptime Kuma says DOWN afresh when it restarts.
    return start - episode.latest_start > (_SAME_CAUSE if _cause(evidence) == episode.cause else timedelta(0))


def long_lapsed(stored: Incident, now: datetime) -> bool:
    """It ran out so long ago that it may well have ended unseen and come again, whatever its start."""
    return bool(stored.watch and stored.watch.lapsed_at and now - stored.watch.lapsed_at > _LONGEST_LAPSE)


def resolves_an_older(stored: Incident, evidence: Evidence) -> bool:
    start, end = evidence.started_at, evidence.ended_at or evidence.ends_at
    # Alertmanager fills in an omitted start with the end.
    if evidence.state != "resolved" or start is None or start == end or stored.episode is None:
        return False
    live = stored.episode.start
    return start < live and end <= live if end else live - start > _CLEARLY


def missed(stored: Incident, evidence: Evidence) -> tuple[datetime, datetime] | None:
    """`Incident.missed`, after a resolution of what is not open."""
    start, end = evidence.started_at, evidence.ends_at
    if start is None or end is None or (stored.episode and start <= stored.episode.latest_start):
        return None
    return stored.missed if stored.missed and stored.missed[0] == start else (start, end)


def arrives_already_over(incident: Incident, evidence: Evidence) -> bool:
    """A real end stays put. One that keeps moving is a firing alert's, from a clock that is behind ours."""
    return bool(incident.missed and evidence.ends_at and evidence.ends_at - incident.missed[1] > _CLEARLY)


def _cause(evidence: Evidence) -> str | None:
    return None if evidence.cause is None else fingerprint(evidence.cause)
