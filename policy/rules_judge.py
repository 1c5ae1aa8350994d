"""Decides the agent's inputs with no model. Fallback uses it too. Messages go out in their senders' own words."""

from datetime import datetime, timedelta
from typing import assert_never

from msgspec.structs import replace

from config.settings import Settings
from policy import deadlines, pipeline, questions
from policy.decisions import DecisionBuilder
from policy.incidents.holds import reviews_after_reload
from policy.reminders import plain_steps
from policy.severity import settled
from policy.stage import Hold
from policy.wording.commands import command_mark, help_for
from protocols.aggregates import AggregateCancel, AggregateDeadline, LastMessage
from protocols.events import AgentInput, Configured, Draft, Event, fingerprint
from protocols.inbound import AskWithdrawal, OwnerMessage
from protocols.incidents import Notice
from protocols.judgment import DrillFinished
from protocols.messages import DueMessage, Message, Severity
from protocols.rulings import Ruling
from protocols.silences import Silence
from stream.views.reader import Views

_NO_RULING = Ruling()
_REPEAT_WINDOW = timedelta(hours=1)
# Past this a repeat or a progress update starts a new message, so that it does not run on unseen for ever.
_LONGEST_LIFE = timedelta(days=1)
# A critical that keeps coming is an outage that lasts, so it pings again sooner: three times a day at most.
_CRITICAL_LIVES = (timedelta(hours=1), timedelta(hours=7), timedelta(hours=16))


def decide(views: Views, inputs: list[Event[AgentInput]], settings: Settings, now: datetime) -> list[Draft]:
    builder = DecisionBuilder(views, settings, now)
    builder.batch = inputs
    for event in inputs:
        judge(builder, event)
    return builder.receipts.drafts()


def judge(builder: DecisionBuilder, event: Event[AgentInput]) -> None:
    match payload := event.payload:
        case Notice():
            _notice(builder, event.carrying(payload))
        case Message():
            if not deadlines.settled_by_time(builder, message := event.carrying(payload)):
                _message(builder, message)
        case AggregateDeadline():
            deadlines.deadline_reached(builder, event.carrying(payload))
        case AggregateCancel():
            deadlines.cancel(builder, event.carrying(payload))
        case AskWithdrawal():
            deadlines.withdraw(builder, event)
        case Configured():
            deadlines.arm_digest(builder, event)
            deadlines.review_holds(builder)
            for review in reviews_after_reload(builder.views, builder.settings, builder.now):
                builder.receipts.derive(review)
        case Silence() as silence:
            deadlines.silence_changed(builder, event.carrying(silence))
        case DrillFinished():
            deadlines.arm_drill(builder, event.carrying(payload))
        case OwnerMessage():
            builder.record(event, "deliver", "with no model, the owner is given help")
            builder.reply(event, payload.platform, help_for(payload.platform))
        case _:
            assert_never(payload)


def claim(builder: DecisionBuilder, event: Event[AgentInput]) -> None:
    """As `judge`, for fallback, which decides while the agent is down."""
    if isinstance(event.payload, OwnerMessage):
        builder.record(event, "deliver", "the owner is told that the agent is down")
        platform = event.payload.platform
        text = f"The agent is down. Messages still reach you, raw, and {command_mark(platform)}status still works."
        builder.reply(event, platform, text)
    else:
        judge(builder, event)


def _message(builder: DecisionBuilder, event: Event[Message]) -> None:
    message = settled(builder.settings, event.source, event.payload)
    event, severity = event.carrying(message), message.severity
    ruling = message.ruling or _NO_RULING
    urgent = severity is Severity.CRITICAL or ruling.action == "ping"
    if isinstance(message, DueMessage) and message.reminder:
        builder.ping(event, since=event.due_at)
    elif ruling.action in ("drop", "digest"):
        _kept_quiet(builder, event, ruling)
    elif message.kind == "ask":
        builder.end_repeats(event.source)
        questions.ask(builder, event)
    elif message.kind == "progress" and not urgent:
        builder.end_repeats(event.source)
        _progress(builder, event)
    elif original := _repeated(builder, event):
        reason = "identical to its source's previous message, so it is a count on that one"
        builder.record(event, "aggregate", reason, "join", alike=original, repeat_of=original)
    elif not urgent and (severity is Severity.LOW or message.kind in ("receipt", "digest")):
        why = "low severity" if message.kind == "alert" else f"kind {message.kind}"
        builder.hold(event, builder.digest_hold(), f"{why}: it waits for the digest")
    else:
        builder.ping(event, since=event.due_at)


def _kept_quiet(builder: DecisionBuilder, event: Event[Message], ruling: Ruling) -> None:
    builder.end_repeats(event.source)
    builder.quieted = (("rule", ruling.action_by),)
    if event.payload.kind == "ask":
        questions.only_list(builder, event, "it is not sent, and waits in the list")
    elif ruling.action == "drop":
        builder.record(event, "drop", "dropped, and counted in the digest", alike="dropped")
    else:
        builder.hold(event, builder.digest_hold(), "it waits for the digest")


def _notice(builder: DecisionBuilder, event: Event[Notice]) -> None:
    notice = event.payload
    if notice.severity is Severity.LOW:
        builder.hold(event, builder.digest_hold(), "low severity: it waits for the digest")
    else:
        builder.ping(event, since=notice.since)


def _progress(builder: DecisionBuilder, event: Event[Message]) -> None:
    key = f"progress/{fingerprint((event.source, event.payload.topic))}"
    # A job that goes wrong must not do so in a silent edit.
    if event.payload.severity is Severity.HIGH and builder.first_in(_REPEAT_WINDOW, event.source, key, renew=True):
        builder.ping(event, since=event.due_at)
    elif shown := builder.open_aggregate(key):
        reason = "progress edits its topic's message"
        builder.record(event, "aggregate", reason, "join", alike=key, aggregate=shown, joined=True, edits=(shown.id,))
    else:
        how = Hold("progress", key, builder.now + _LONGEST_LIFE, builder.subject(event).platforms)
        builder.send(event, how, "progress starts one silent message for its topic", critical=False, silent=True)


def _repeated(builder: DecisionBuilder, event: Event[Message]) -> int | None:
    """The sequence of the message that this one repeats. Either way it becomes its source's previous one."""
    # An id names one sending, not what is said. A silence's takes its place, so that a repeat after its end is news.
    silence = pipeline.silence_on(builder, builder.subject(event)) if builder.silences else None
    mark = fingerprint(replace(event.payload, id=silence and silence.id))
    memory, now = builder.memory(event.source), builder.now
    last, renewals = memory.last, 0
    if last and last.fingerprint == mark and now - _REPEAT_WINDOW <= last.last_at <= now:
        critical = event.payload.severity is Severity.CRITICAL
        life = _critical_life(builder.settings, last.renewals) if critical else _LONGEST_LIFE
        if now - last.first_at < life:
            builder.remember(event.source, replace(memory, last=replace(last, last_at=now)))
            return last.sequence
        renewals = last.renewals + 1
    builder.remember(event.source, replace(memory, last=LastMessage(mark, event.sequence, now, now, renewals)))
    return None


def _critical_life(settings: Settings, renewals: int) -> timedelta:
    """Its reminders take the place of the first renewal, so that the two never double."""
    if not (steps := plain_steps(settings)):
        return _CRITICAL_LIVES[min(renewals, len(_CRITICAL_LIVES) - 1)]
    return _CRITICAL_LIVES[2] if renewals else timedelta(seconds=steps[-1].after_s) + _CRITICAL_LIVES[1]
