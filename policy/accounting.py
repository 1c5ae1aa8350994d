"""The bookkeeping for a ping as it is queued: daily budgets, each host's lead incident, and follow-up timers."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from policy import budget, causes, pipeline, reminders, surges
from policy.situation import Situation
from policy.subjects import Subject
from protocols.aggregates import EVERY_SOURCE, Aggregate, SourceMemory
from protocols.events import Draft
from protocols.label_view import host_of
from protocols.messages import Severity
from protocols.reminders import FollowUp

_MAX_SOURCES = 32
"""A message from more is a storm, which is no one source's doing."""


class Account(NamedTuple):
    message: Aggregate
    """With a line for the owner, if a surge has begun or a budget has run out."""
    memories: dict[str, SourceMemory]
    follow_ups: list[Draft[FollowUp]]


def account(now: Situation, message: Aggregate, members: Mapping[int, Subject]) -> Account:
    news = {n: each for n, each in members.items() if each.owed and not each.reminder}
    by_source = defaultdict(list)
    for member in news.values():
        if not (member.recovered or member.asked_again) and pipeline.may_sound(now, member):
            by_source[member.source].append(member)
    memories = {}
    for source, told in by_source.items() if len(by_source) <= _MAX_SOURCES else ():
        memory = now.memory(source)
        before, activity = memory.activity, budget.after_ping(memory.activity, now.settings, now.now)
        spent = [budget.spent(each, now.settings, now.now) for each in (before, activity)]
        if (unusual := surges.untold(before, now.now)) and any(each.incident for each in told):
            activity = replace(activity, news=None)
            message = message if _one_dead_host(told) else replace(message, news=unusual)
        elif spent == [False, True] and activity.since and not surges.due_by(now, source):
            message = replace(message, note=budget.notice_of_spending(source, now.settings))
        memories[source] = replace(memory, activity=activity)
    shared = now.memory(EVERY_SOURCE)
    if (leads := causes.after_ping(shared.leads, message.id, list(news.values()), now.now)) != shared.leads:
        memories[EVERY_SOURCE] = replace(shared, leads=leads)
    return Account(message, memories, list(reminders.follow_ups(now, news)))


def _one_dead_host(told: list[Subject]) -> bool:
    """Many conditions of one host are no surprise, so they need no line that explains them."""
    hosts = {host_of(each.labels) for each in told}
    return len(hosts) == 1 and None not in hosts and any(each.severity.rank > Severity.NORMAL.rank for each in told)
