"""A surge is a source doing something unusual, and it breaks through the holds that routine noise has earned.

One begins when a source suddenly opens many new conditions, or when one of its conditions leaps far past its own
rate (policy/incidents/rates.py). What follows gathers for a minute, and pings with a line that says what is unusual.
For a while after, the source's holds are short and its daily budget does not apply.

Routine is no surge: a crowded minute must be the source's first in two hours, and it has three surges a day at most.
"""

from datetime import datetime, timedelta

from msgspec.structs import replace

from policy.situation import Situation
from policy.subjects import Subject
from protocols.aggregates import Activity
from protocols.incidents import Notice
from protocols.text import one_line

_MANY = 8
_MINUTE = timedelta(minutes=1)
_DAY = timedelta(days=1)
_LASTS = timedelta(hours=2)
_SHORT_HOLD = timedelta(minutes=5)
_MOST_A_DAY = 3


def after_notice(activity: Activity, subject: Subject, notice: Notice, now: datetime) -> Activity:
    activity, news = activity if activity.since else replace(activity, since=now), None
    if notice.leap:
        what = one_line(subject.title or subject.text, 80)
        news = f"{notice.leap:,} reports of “{what}” in a minute, far more than before."
    elif notice.status == "open" and notice.ticket == 1 and subject.incident and subject.incident.notice_at:
        # By when it was first asked for, so that neither a backlog nor a notice that is sent again makes a crowd.
        at = min(notice.since, subject.incident.notice_at)
        start, end = at - _MINUTE, at + _MINUTE
        opened = (*[each for each in activity.opened if start < each < end], at)[-_MANY:]
        crowded = len(opened) == _MANY and now - at < _SHORT_HOLD
        sudden = activity.crowded_at is None or now - activity.crowded_at >= _LASTS
        activity = replace(activity, opened=opened, crowded_at=now if crowded else activity.crowded_at)
        # On a source's first day every condition is new.
        if crowded and sudden and now - (activity.since or now) >= _DAY:
            news = f"{_MANY} or more new conditions within a minute."
    if news is None:
        return activity
    today = tuple(at for at in activity.surges if now - at < _DAY)
    if len(today) >= _MOST_A_DAY or untold(activity, now):
        return activity
    return replace(activity, surges=(*today, now), news=f"Unusual for {one_line(subject.source, 80)}: {news}")


def untold(activity: Activity, now: datetime) -> str | None:
    """What is unusual, until a ping has said it."""
    return activity.news if activity.news and now - activity.surges[-1] < _SHORT_HOLD else None


def due_by(now: Situation, source: str) -> datetime | None:
    """The latest that a hold on this source may end. None: it has no surge."""
    activity = now.memory(source).activity
    if not activity.surges or now.now - activity.surges[-1] >= _LASTS:
        return None
    return max(now.now, activity.surges[-1] + _MINUTE) if untold(activity, now.now) else now.now + _SHORT_HOLD
