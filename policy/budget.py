"""The daily budget: a source that has pinged often today no longer interrupts for a `normal` incident.

Such notices wait, for under two hours, in one message for each set of destinations. Any other ping to those
destinations takes them along (see policy/release.py), so they cost no ping if something else comes first.
"""

from datetime import datetime, timedelta

from msgspec.structs import replace

from config.calendar import next_quiet_start
from config.settings import Settings
from policy import surges
from policy.situation import Situation
from policy.stage import Hold, held
from policy.subjects import Subject
from protocols.aggregates import Activity, Aggregate
from protocols.messages import Severity
from protocols.record import GATEWAY
from protocols.text import one_line, plural

_DAY = timedelta(days=1)
_MARGIN = timedelta(minutes=1)
"""For the sending, which must be over by the end of the two hours, and before quiet hours."""
_LONGEST_WAIT = timedelta(hours=2)


def stage(now: Situation, subject: Subject) -> Hold | None:
    if subject.arriving is None or subject.severity is not Severity.NORMAL or subject.source == GATEWAY:
        return None
    if not spent(now.memory(subject.source).activity, now.settings, now.now) or surges.due_by(now, subject.source):
        return None
    incident = subject.incident
    # It has done its waiting already, or the owner asked to hear of it now.
    if subject.arriving.slot == "waited" or (incident and (incident.snoozed_until or incident.folded)):
        return None
    end = (incident.opened_at if incident and incident.reopening else subject.at) + _LONGEST_WAIT
    until = min(end, next_quiet_start(now.settings, now.now) or end) - _MARGIN
    why = f"its source has had {plural(now.settings.burst.daily, 'ping')} in a day, so it waits for the next ping"
    hold = held(subject, "budget", until, f"{why}, for two hours at most")
    return hold._replace(cause="its source's daily budget of pings") if until > now.now else None


def ride_along(now: Situation, subject: Subject) -> Hold | None:
    """If notices wait for these destinations: the hold that sends them now, with whatever joins it."""
    hold = held(subject, "budget", now.now, "it goes now, and takes along what waited for the next ping")
    return hold if hold.key and now.open_aggregate(hold.key) else None


def waiting(now: Situation) -> Aggregate | None:
    """What waits for the default destinations, where the digest goes."""
    return now.open_aggregate("budget/")


def spent(activity: Activity, settings: Settings, now: datetime) -> bool:
    return 0 < settings.burst.daily <= sum(now - at < _DAY for at in activity.pings)


def after_ping(activity: Activity, settings: Settings, now: datetime) -> Activity:
    pings = (*(at for at in activity.pings if now - at < _DAY), now)
    return replace(activity, pings=pings[-settings.burst.daily :]) if settings.burst.daily else activity


def notice_of_spending(source: str, settings: Settings) -> str:
    pings = plural(settings.burst.daily, "ping")
    return f"{one_line(source, 80)} has had {pings} in a day, so its warnings now wait up to 2 hours."
