"""What happens when a held message's deadline comes: the pipeline is asked again about each of its members.

Those that must still wait move to the hold that now applies, one hold for each firing of the deadline. The rest go out.
"""

from collections import defaultdict
from datetime import timedelta

from msgspec.structs import replace

from policy import budget, bursts, pipeline, reminders
from policy.decisions import DIGEST, DecisionBuilder
from policy.situation import Situation
from policy.stage import Hold
from policy.subjects import Subject, members_of
from protocols.aggregates import Aggregate
from protocols.events import Event
from protocols.messages import Severity
from protocols.text import plural

_DIGEST_IS_NEAR = timedelta(hours=1)


def hold_on_whole(now: Situation, aggregate: Aggregate) -> Hold | None:
    """For a message that stays in one piece, such as the digest."""
    return pipeline.hold_for(now, Subject(aggregate.source, Severity.NORMAL, now.now))


def extend(builder: DecisionBuilder, event: Event, aggregate: Aggregate, hold: Hold) -> None:
    # The scheduler fires each deadline once, so it must not stay the same.
    deadline = hold.deadline - hold.deadline.resolution * (hold.deadline == aggregate.deadline)
    builder.extend(event, aggregate, deadline, hold.why)


def release(builder: DecisionBuilder, event: Event, aggregate: Aggregate) -> None:
    stored = builder.views.aggregate(aggregate.id)
    if stored is None or stored.size != aggregate.size:
        # Its members changed in this very batch, which the views do not show yet, so its timer fires once more.
        at_once = min(builder.now, aggregate.deadline) - timedelta.resolution
        again = replace(aggregate, life_ends_at=aggregate.life_ends_at and at_once)
        builder.extend(event, again, at_once, "members have just joined it")
        return
    members = members_of(builder.views, aggregate.id, builder.settings)
    aggregate = replace(aggregate, size=len(members))
    waiting: defaultdict[str | None, dict[int, Subject]] = defaultdict(dict)
    holds: dict[str | None, Hold] = {}
    for sequence, member in members.items():
        if hold := pipeline.hold_for(builder, member):
            waiting[hold.key][sequence] = member
            holds[hold.key] = min(hold, holds.get(hold.key, hold), key=lambda each: each.deadline)
    all_wait = bool(holds) and sum(map(len, waiting.values())) == len(members)
    # The model's words cover a whole group, so it waits in one piece if it can.
    whole = aggregate.reason == "group" and not any(hold.silence for hold in holds.values())
    # What ended inside a silence will be left out at sending, and must not use up an allowance.
    owed = {n: m for n, m in members.items() if aggregate.reason != "silenced" or (m.incident and m.incident.notice)}
    if all_wait and (whole or list(holds) == [aggregate.key]):
        extend(builder, event, aggregate, min(holds.values(), key=lambda hold: hold.deadline))
    elif holds:
        key = min(holds, key=lambda key: key == aggregate.key)
        builder.move(event, aggregate, waiting[key], holds[key])
    elif owed and (hold := _further_wait(builder, aggregate, owed)):
        builder.move(event, aggregate, members, hold)
    else:
        _count(builder, aggregate, list(owed.values()))
        if ride := _ride(builder, aggregate, list(members.values())):
            builder.move(event, aggregate, members, ride)
        else:
            send(builder, event, builder.account(aggregate, members))


def send(
    builder: DecisionBuilder,
    event: Event,
    aggregate: Aggregate,
    successor: Aggregate | None = None,
    riders: Aggregate | None = None,
) -> None:
    if riders:
        aggregate = replace(aggregate, size=aggregate.size + riders.size)
        riders = replace(riders, closed_at=builder.now)
    reason = f"its deadline came: {plural(aggregate.size, 'input')} in one message"
    builder.close_and_send(event, aggregate, reason, successor=successor, absorbed=riders)


def _ride(now: Situation, aggregate: Aggregate, members: list[Subject]) -> Hold | None:
    """A ping takes along what the daily budget holds, unless that would change what it is."""
    if not aggregate.traits.takes_riders or aggregate.words:
        return None
    sounding = next((each for each in members if each.owed and pipeline.may_sound(now, each)), None)
    return sounding and budget.ride_along(now, sounding)


def _further_wait(builder: DecisionBuilder, held: Aggregate, members: dict[int, Subject]) -> Hold | None:
    if held.traits.gate_at_release:
        return _gate(builder, held, list(members.values()))
    return _with_the_digest(builder, members) if held.reason == "quiet-hours" else None


def _with_the_digest(builder: DecisionBuilder, members: dict[int, Subject]) -> Hold | None:
    """One ping in the morning, not two. Nothing urgent waits for it, and nothing waits for an empty digest."""
    if (digest := builder.open_aggregate(DIGEST)) is None:
        return None
    soon = digest.size and not digest.full and builder.now < digest.deadline <= builder.now + _DIGEST_IS_NEAR
    ordinary = all(each.severity.rank <= Severity.NORMAL.rank and not each.platforms for each in members.values())
    return builder.digest_hold()._replace(why="it goes with the digest") if soon and ordinary else None


def _lead(aggregate: Aggregate, members: list[Subject]) -> Subject:
    """Stands for the whole message at the burst gate."""
    worst = max(members, key=lambda member: member.severity.rank)
    # An incident that has since turned critical has a notice of its own.
    severity = Severity.HIGH if worst.critical and not aggregate.critical else worst.severity
    return worst._replace(source=aggregate.source, severity=severity, said=None)


def _gate(builder: DecisionBuilder, group: Aggregate, members: list[Subject]) -> Hold | None:
    """A model's group, and what a silence held, have not passed the burst gate yet."""
    hold = pipeline.hold_for(builder, _lead(group, members)._replace(due_since=builder.now, at=builder.now))
    return hold and hold._replace(deadline=min(hold.deadline, group.notices_due_by or hold.deadline))


def _count(builder: DecisionBuilder, aggregate: Aggregate, members: list[Subject]) -> None:
    """Charges the message to the allowance that it was gathered under."""
    if not members:
        return
    source, lead = aggregate.source, _lead(aggregate, members)
    # The key names the allowance, whatever has become of the members' severity since.
    name = (aggregate.key or "").partition("/")[2]
    match aggregate.reason:
        case "storm":
            builder.count_in_storm(members, gathered=True, name=name)
        case "burst" | "group" | "silenced":
            gathered = aggregate.reason == "burst"
            name = name.partition("/")[0] if gathered else bursts.allowance_name(lead)
            builder.count_ping(source, name, members, gathered=gathered)
            builder.count_in_storm([lead._replace(at=builder.now)], gathered=False)
        case "reminder":
            builder.count_ping(source, reminders.ALLOWANCE, (), gathered=reminders.gate(builder) is not None)
        case "catch-up":
            name = bursts.catch_up_allowance(aggregate.critical)
            allowance = builder.memory(source).allowance(name)
            wait = bursts.hold_for(allowance, builder.settings.burst, lead.severity, builder.now)
            builder.count_ping(source, name, members, gathered=wait is not None)
