"""May this ping now? `STAGES` is the only place that says.

A stage looks at one subject and returns a `Hold`, which names the reason and says until when, or None. The list is
asked when an input is decided, again for each member when a hold ends, and a last time as the message is sent
(policy/sending.py), since quiet hours or a mute may have begun meanwhile. Questions and corrections ask it too.

To add a reason to hold, write a stage and put it in the list. Subjects that it holds under one key become one message.
If its holds can end early, call `deadlines.review_holds` when they do.
"""

from collections.abc import Callable
from datetime import datetime, timedelta

from config.calendar import next_digest
from config.settings import Burst
from policy import budget, bursts, causes, reminders, surges
from policy.silences import named
from policy.situation import Situation
from policy.stage import Hold, held
from policy.subjects import Subject
from protocols.aggregates import EVERY_SOURCE, GAP_SECONDS, Allowance
from protocols.messages import Severity
from protocols.record import GATEWAY
from protocols.silences import Silence
from protocols.text import span

NOTICE_HOLD = timedelta(minutes=30)
"""No gathering keeps an incident's notice for longer."""
DIGEST = "digest"
_CATCH_UP_HOLD = timedelta(seconds=1)
_LONGEST_SILENCED = timedelta(days=7)
"""Then a hold is looked at again, to let go of incidents that have ended."""

type _Wait = Callable[[Allowance, Burst, Severity, datetime], timedelta | None]


def digest_hold(now: Situation) -> Hold:
    digest = now.open_aggregate(DIGEST)
    return Hold("digest", DIGEST, digest.deadline if digest else next_digest(now.settings, now.now), shared=True)


def silence_on(now: Situation, subject: Subject) -> Silence | None:
    """The one that ends last. An incident that has ended is policy/incidents/silenced.py's concern."""
    if not now.silences or subject.said is None or (subject.incident and subject.incident.displayed.status != "open"):
        return None
    return max(now.silences.covering(subject.source, subject.said, now.now), key=lambda s: s.ends_at, default=None)


def silenced(now: Situation, subject: Subject) -> Hold | None:
    if (silence := silence_on(now, subject)) is None:
        return None
    cause = f"the silence {named(silence)}"
    if subject.incident is None:
        return digest_hold(now)._replace(why=f"{cause} puts it in the digest", cause=cause, silence=silence)
    until = min(silence.ends_at, now.now + _LONGEST_SILENCED)
    hold = held(subject, "silenced", until, f"held until {cause} ends")
    # Silences that end together make one message.
    return hold._replace(
        key=f"{hold.key}/{until.timestamp() if until == silence.ends_at else 'later'}", cause=cause, silence=silence
    )


def may_be_held_for(key: str, ends_at: datetime) -> bool:
    """Whether the hold with this key may be that of a silence with this end."""
    return key.startswith("silenced/") and key.rpartition("/")[2] in ("later", str(ends_at.timestamp()))


def snoozed(now: Situation, subject: Subject) -> Hold | None:
    # The latch owes a ping during a snooze only when the incident has grown worse.
    incident = subject.incident
    if incident and incident.status == "open" and not incident.notice and (incident.snoozed_until or now.now) > now.now:
        return held(subject, "snoozed", incident.snoozed_until or now.now, "held until the snooze ends", subject.source)
    return None


def muted(now: Situation, subject: Subject) -> Hold | None:
    scope = subject.source if subject.source in now.mutes else EVERY_SOURCE
    if scope not in now.mutes or subject.urgent:
        return None
    return held(subject, "muted", now.mutes[scope], "held until the mute ends", scope)


def quiet_hours(now: Situation, subject: Subject) -> Hold | None:
    if now.quiet_until is None or (subject.urgent and not subject.recovered):
        return None
    # Whoever was paged wants to know that it is over, but not to be woken again for it.
    hold = held(subject, "quiet-hours", now.quiet_until, "held until quiet hours end")
    return hold._replace(only_sound=subject.urgent)


def after_a_gap(now: Situation, subject: Subject) -> Hold | None:
    if subject.due_since is None or (now.now - subject.due_since).total_seconds() <= GAP_SECONDS:
        return None
    # Catch-ups have an allowance too, or a long backlog would make one after another.
    allowance = now.memory(GATEWAY).allowance(bursts.catch_up_allowance(subject.critical))
    wait = bursts.hold_for(allowance, now.settings.burst, subject.pace, now.now) or _CATCH_UP_HOLD
    key, why = f"catch-up/{subject.critical}/{subject.route}", "it waited through a gap, and joins the catch-up"
    deadline = bursts.sooner_if_unlike(now.now + wait, allowance, subject)
    return Hold("catch-up", key, deadline, subject.platforms, shared=True, why=why)


def surge(now: Situation, subject: Subject) -> Hold | None:
    """Its first minute gathers, so that the ping shows the whole of it. It takes along what its burst held."""
    if subject.arriving is None or subject.urgent or not surges.untold(now.memory(subject.source).activity, now.now):
        return None
    key, due = f"burst/{bursts.allowance_name(subject)}/{subject.source}", surges.due_by(now, subject.source) or now.now
    why = f"its source is in a surge: gathered into one message, due in {span(due - now.now)}"
    return Hold("burst", key, due, subject.platforms, why=why, cause="a surge of alerts from its source")


def storm(now: Situation, subject: Subject) -> Hold | None:
    if subject.due_since is None:
        return None
    name = bursts.storm_name(subject)
    allowance = now.memory(EVERY_SOURCE).allowance(name)
    why = "many sources are sending at once"
    hold = _gathered(now, subject, "storm", f"storm/{name}", bursts.storm_hold_for, allowance, why)
    return hold and hold._replace(shared=True)


def burst(now: Situation, subject: Subject) -> Hold | None:
    if subject.due_since is None:
        return None
    name = bursts.allowance_name(subject)
    allowance = now.memory(subject.source).allowance(name)
    key = f"burst/{name}/{subject.source}"
    return _gathered(now, subject, "burst", key, bursts.hold_for, allowance, "its source is in a burst")


STAGES: tuple[Callable[[Situation, Subject], Hold | None], ...] = (
    silenced,
    snoozed,
    muted,
    quiet_hours,
    reminders.stage,
    after_a_gap,
    causes.same_request,
    causes.same_host,
    surge,
    budget.stage,
    storm,
    burst,
)
"""The first that holds a subject decides. What the owner asked for comes before what only gathers."""


def hold_for(now: Situation, subject: Subject) -> Hold | None:
    """Why it may not go yet."""
    for stage in STAGES:
        if (hold := stage(now, subject)) and not hold.only_sound:
            return hold
    return None


def may_sound(now: Situation, subject: Subject) -> bool:
    """For what goes now whatever the stages say, such as a question."""
    settled = subject._replace(due_since=None) if subject.due_since else subject
    return not subject.silent and not any(stage(now, settled) for stage in STAGES)


def _gathered(
    now: Situation, subject: Subject, reason: str, key: str, wait_for: _Wait, allowance: Allowance, why: str
) -> Hold | None:
    if gathering := now.open_aggregate(key):
        deadline = gathering.deadline
    elif wait := wait_for(allowance, bursts.limits_for(now.settings.burst, [subject]), subject.pace, now.now):
        deadline = now.now + wait
    else:
        return None
    deadline = bursts.sooner_if_unlike(deadline, allowance, subject)
    if subject.incident:
        deadline = min(deadline, subject.at + NOTICE_HOLD)
    if surge_due := surges.due_by(now, subject.source):
        deadline = min(deadline, surge_due)
    why = f"{why}: gathered into one message, due in {span(max(deadline, now.now) - now.now)}"
    return Hold(reason, key, deadline, subject.platforms, why=why)
