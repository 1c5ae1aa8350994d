"""What became of a message. The page, `hushgate trace` and /why all show this, and nothing else works it out.

An input is followed along its flow to whatever stands for it: itself, its release from a wait, or what triage passed
on. carriers.py then says what the platforms did with that, and observations.py does so for a report about an incident.
Each answer costs a few indexed reads. Every `now` here is in the reader's time zone.
"""

from collections.abc import Iterable
from datetime import datetime

from protocols.aggregates import Aggregate
from protocols.events import KINDS, Decision, Event
from protocols.messages import DueMessage, Message
from protocols.story import plain_reason
from protocols.text import one_line
from protocols.triage import ChannelMessage, Relayed, Triaged
from protocols.verdicts import Fate, Verdict
from stream.reports.carriers import Carriers, expired
from stream.reports.observations import Observation
from stream.reports.search import IS_MESSAGE
from stream.views.reader import Views

_FOLLOWED = 20
"""What stands for an input comes within so many events of it, even on a flow that never ends."""


def verdicts(views: Views, sequences: Iterable[int], now: datetime) -> dict[int, Verdict]:
    """By sequence, for those inputs that the store still has."""
    carriers = Carriers(views, now)
    return {event.sequence: _fate(carriers, event).verdict(now) for event in views.events(sequences)}


def of_flow(views: Views, flow_id: str, now: datetime, *, for_sender: bool = False) -> Verdict | None:
    """For its newest message. None for a flow that has none, such as a tap's."""
    sql = f"""SELECT body FROM events WHERE flow = ? AND {IS_MESSAGE}
              AND json_extract(body, '$.payload.reminder') IS NULL ORDER BY sequence DESC LIMIT 1"""
    for event in views.select_events(sql, flow_id):
        fate = _fate(Carriers(views, now), event)
        return fate.for_sender(now) if for_sender else fate.verdict(now)
    return None


def _fate(carriers: Carriers, event: Event) -> Fate:
    if (receipt := carriers.receipt(event.sequence)) is None:
        return Fate("waiting", remark="nothing has been decided about it so far")
    decision, payload = receipt.payload, event.payload
    if isinstance(payload, Message) and decision.decided_by == "latch" and decision.incident:
        return Observation(carriers, payload, receipt, decision.incident).fate()
    message = carriers.message_of(event.sequence)
    if isinstance(payload, ChannelMessage):
        return _of_chatter(carriers, event, decision, message)
    if message and not (message.traits.timer and message.closed_at):
        return _of_member(carriers, event, receipt, message)
    if decision.repeat_of:
        return _of_repeat(carriers, receipt, decision.repeat_of)
    if handed_on := _next_on_flow(carriers.views, event, DueMessage):
        fate = _fate(carriers, handed_on)
        only_timed = fate.outcome == "told" and not fate.cause
        return fate._replace(cause=carriers.hold(receipt, message).cause) if message and only_timed else fate
    if message:
        return Fate("not-told", remark="it was cancelled before its time came")
    if isinstance(payload, Message) and payload.expires_at and payload.expired(receipt.recorded_at):
        return Fate("not-told", remark=expired(payload.expires_at, carriers.now))
    return _with_choice(Fate("not-told"), event, decision) or Fate("not-told", remark=plain_reason(decision.reason))


def _of_member(carriers: Carriers, event: Event, receipt: Event[Decision], message: Aggregate) -> Fate:
    fate = carriers.of_member(event, receipt, message)
    if message.reason == "progress" and _is_replaced(carriers, event, message, fate.as_of):
        return Fate("not-told", remark="a newer update took its place before it could be shown")
    if message.reason == "progress" and fate.outcome == "edited":
        return fate._replace(remark="progress keeps to one message")
    if fate.outcome == "told" and not fate.remark:
        return fate._replace(remark=_what_sent_it(event, receipt.payload))
    chosen = not fate.cause and (message.reason == "digest" or (message.traits.sent_while_open and not fate.at))
    return (chosen and _with_choice(fate, event, receipt.payload)) or fate


def _is_replaced(carriers: Carriers, event: Event, message: Aggregate, as_of: int) -> bool:
    sql = "SELECT min(input) FROM members WHERE aggregate = ? AND input > ?"
    newer = carriers.receipt(carriers.views.value(sql, message.id, event.sequence) or 0)
    return newer is not None and newer.sequence <= as_of


def _what_sent_it(event: Event, decision: Decision) -> str | None:
    if getattr(event.payload, "reminder", None):
        return "it is a reminder of a critical that you had not acknowledged"
    ruling = event.payload.ruling if isinstance(event.payload, Message) else None
    if ruling and ruling.action == "ping":
        return f"the rule “{ruling.action_by}” asks for a ping"
    return f"the model said “{_rationale(decision)}”" if decision.turn else None


def _rationale(decision: Decision) -> str:
    """The model's own words, which stand before the guard's in brackets."""
    return one_line(decision.reason.rpartition(" (")[0] or decision.reason, 200)


def _with_choice(fate: Fate, event: Event, decision: Decision) -> Fate | None:
    """If a rule or the model chose to keep it quiet."""
    ruling = event.payload.ruling if isinstance(event.payload, Message) else None
    if ruling and ruling.action in ("drop", "digest"):
        return fate._replace(cause=f"the rule “{ruling.action_by}”")
    if decision.turn:
        return fate._replace(cause=f"the model's judgment (“{_rationale(decision)}”)")
    return None


def _of_repeat(carriers: Carriers, receipt: Event[Decision], original: int) -> Fate:
    """It is a count on an earlier message, which may not have gone out yet."""
    remark, message = "it repeats its source's previous message", carriers.message_of(original)
    sent = carriers.sent(message.id) if message else None
    if message and sent and sent.as_of < receipt.sequence and original not in sent.omitted:
        fate = carriers.edit(message.id, receipt.sequence) or Fate("not-told")
        return fate._replace(remark=remark)
    firsts = [_fate(carriers, first) for first in carriers.views.events([original])]
    return firsts[0] if firsts else Fate("not-told", remark=remark)


def _of_chatter(carriers: Carriers, event: Event, decision: Decision, held: Aggregate | None) -> Fate:
    views = carriers.views
    if (triaged := _next_on_flow(views, event, Triaged)) is None:
        if held and not held.closed_at:
            return Fate("waiting", cause="the model's wait for related messages", until=held.deadline)
        return Fate("not-told", remark="you wrote it yourself" if decision.verb == "observe" else None)
    category, why = triaged.payload.category, triaged.payload.why
    if category == "noise":
        return Fate("not-told", remark=f"it was taken for noise ({why})")
    if category == "fyi":
        return carriers.digest_after(triaged.sequence)
    # A batch, or a nudge, is passed on as one message on the flow of its first.
    sql = "SELECT body FROM events WHERE aggregate = ? AND json_extract(body, '$.kind') = ?"
    shared = views.first_event(sql, held.id, KINDS[Relayed]) if held else None
    if relayed := _next_on_flow(views, event, Relayed) or shared:
        return _fate(carriers, relayed)
    if held and not held.closed_at:
        return Fate("waiting", cause="the wait for you to answer it yourself", until=held.deadline)
    return Fate("not-told", remark="you answered it in time")


def _next_on_flow[P](views: Views, event: Event, kind: type[P]) -> Event[P] | None:
    sql = """SELECT body FROM (SELECT body FROM events WHERE flow = ? AND sequence > ? ORDER BY sequence LIMIT ?)
             WHERE json_extract(body, '$.kind') = ?"""
    return views.first_event(sql, event.flow_id, event.sequence, _FOLLOWED, KINDS[kind])
