"""Nobody sleeps through a critical: what follows its first ping, until it is acknowledged.

As a message with criticals in it is queued, *follow-up* timers start: one for its escalations, and one for the
reminders of its plain messages. The latch reminds of incidents. An escalation counts from then and not from arrival,
so it is on time even while the first platform is down.
policy/follow_ups.py takes each step, and the stage here gathers them.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import timedelta
from itertools import count

from config.settings import Settings
from policy import bursts
from policy.incidents import reminders
from policy.situation import Situation
from policy.stage import Hold
from policy.subjects import Subject
from protocols.aggregates import Aggregate
from protocols.events import Draft, new_flow_id
from protocols.messages import Severity
from protocols.record import GATEWAY
from protocols.reminders import FollowUp, Step

ALLOWANCE = "reminders"
_LONGEST = timedelta(days=1)
"""A plain message never resolves, so its reminders must end."""


def stage(now: Situation, subject: Subject) -> Hold | None:
    """Those that are due together share a message. They pass no source's burst gate, but have one of their own."""
    if subject.due_since is None or (reminder := subject.reminder) is None:
        return None
    if reminder.platforms:
        why = f"it is not acknowledged, so it escalates to {', '.join(reminder.platforms)}"
        key, everywhere = f"escalation/{subject.route}", len(reminder.platforms) > 1
        return Hold("escalation", key, now.now, subject.platforms, shared=True, everywhere=everywhere, why=why)
    wait = max(timedelta(seconds=reminder.due_in_s), gate(now) or timedelta())
    why = "it is not acknowledged, so it pings again, with any others that are due"
    return Hold("reminder", f"reminder/{subject.route}", now.now + wait, subject.platforms, shared=True, why=why)


def gate(now: Situation) -> timedelta | None:
    return bursts.hold_for(now.memory(GATEWAY).allowance(ALLOWANCE), now.settings.burst, Severity.HIGH, now.now)


def follow_ups(now: Situation, members: Mapping[int, Subject]) -> Iterator[Draft[FollowUp]]:
    """For a message that is being queued: one timer for all its members that have the same steps."""
    by_steps = defaultdict(list)
    for sequence, member in members.items():
        if member.critical and _is_first_ping(now, sequence, member):
            by_steps[() if member.incident else tuple(plain_steps(now.settings))].append(sequence)
            by_steps[_escalation(now.settings, member)].append(sequence)
    flow = new_flow_id()
    for steps, sequences in by_steps.items():
        if ordered := tuple(sorted(steps, key=asked_after)):
            due = now.now + asked_after(ordered[0])
            timer = Aggregate(id=0, reason="follow-up", source=GATEWAY, flow_id=flow, opened_at=now.now, deadline=due)
            yield Draft(GATEWAY, flow, FollowUp(tuple(sequences), ordered, timer))


def asked_after(step: Step) -> timedelta:
    return timedelta(seconds=step.after_s - step.early_s)


def plain_steps(settings: Settings) -> list[Step]:
    steps, after = [], timedelta()
    for sent in count():
        if not (wait := reminders.wait_after(sent, settings)) or (after := after + wait) > _LONGEST:
            break
        steps.append(Step(after.total_seconds(), early_s=reminders.head_start(wait).total_seconds()))
    return steps


def _escalation(settings: Settings, member: Subject) -> tuple[Step, ...]:
    if member.ruling and member.ruling.escalation:
        return member.ruling.escalation
    return reminders.escalation_steps(settings.escalation)


def _is_first_ping(now: Situation, sequence: int, member: Subject) -> bool:
    if member.reminder:
        return False
    if incident := member.incident:
        return incident.displayed.status == "open" and reminders.start_afresh(incident)
    # A run of repeats that pings again is a reminder already.
    last = now.memory(member.source).last
    return not (last and last.sequence == sequence and last.renewals)
