"""A question is sent at once and by itself, so that it can be answered. A flood of them is one message.

Past five unanswered ones in an hour, a source's questions are *unsent*: they are open, listed and answerable as any
other, and one message says that they are there. In chat, /questions sends the next few.

A question that its sender withdraws, like an agent's prompt that was settled at the terminal, was not ignored. So five
of those in an hour are free. After that a question first waits a minute, and is never sent if it is withdrawn by then.
"""

from datetime import timedelta

from msgspec.structs import replace

from config.platforms import traits_of
from policy import pipeline
from policy.decisions import DecisionBuilder, joined
from policy.stage import Hold
from policy.wording.commands import command_mark
from protocols.aggregates import ANSWERED, WITHDRAWN
from protocols.events import Draft, Event, new_flow_id
from protocols.label_view import UNSENT_QUESTIONS
from protocols.messages import DueMessage, Message, Severity
from protocols.text import one_line

MAX_UNANSWERED = 5
_WAIT = timedelta(minutes=1)
_HOUR = timedelta(hours=1)
_LIFE = timedelta(days=7)


def ask(builder: DecisionBuilder, event: Event[Message]) -> None:
    subject, now = builder.subject(event), builder.now
    how = _open_until_answered(builder, event)
    memory = builder.memory(event.source)
    recent = [
        earlier
        for earlier in map(builder.aggregate, memory.questions)
        if earlier and now - _HOUR < earlier.opened_at <= now and not (earlier.outcome or "").startswith(ANSWERED)
    ]
    # A flood of ordinary questions does not use up the criticals' five.
    outcomes = [earlier.outcome for earlier in recent if earlier.critical == subject.critical]
    free = min(outcomes.count(WITHDRAWN), MAX_UNANSWERED)
    may_wait = not (subject.critical or isinstance(event.payload, DueMessage)) and how.deadline > now + 2 * _WAIT
    if free == MAX_UNANSWERED and may_wait:
        cause = "its source's many withdrawn questions"
        builder.hold(event, Hold("not-before", None, now + _WAIT, cause=cause), f"it waits a minute, after {cause}")
        return
    flood = len(outcomes) - free >= MAX_UNANSWERED
    if flood or pipeline.storm(builder, subject._replace(due_since=now)):
        _leave_unsent(builder, event, how, subject.severity)
        return
    builder.remember(event.source, replace(memory, questions=(*(earlier.id for earlier in recent), event.sequence)))
    builder.count_in_storm([subject], gathered=False)
    silent = not pipeline.may_sound(builder, subject)
    builder.send(event, how, "a question never waits", critical=subject.critical, silent=silent)


def only_list(builder: DecisionBuilder, event: Event[Message], reason: str) -> None:
    """It is open and can be answered, but no message is sent for it."""
    critical = event.payload.severity is Severity.CRITICAL
    question = joined(builder.new_aggregate(event, _open_until_answered(builder, event)), event, critical)
    builder.record(event, "aggregate", reason, "open", aggregate=question, joined=True)


def _open_until_answered(builder: DecisionBuilder, event: Event[Message]) -> Hold:
    return Hold("ask", "ask", event.payload.expires_at or builder.now + _LIFE, builder.subject(event).platforms)


def _leave_unsent(builder: DecisionBuilder, event: Event[Message], how: Hold, severity: Severity) -> None:
    severity = Severity.NORMAL if severity is Severity.LOW else severity
    announce = builder.first_in(_HOUR, event.source, f"questions-{severity}")
    only_list(builder, event, "too many questions are unanswered, so it waits in the list")
    if announce:
        platform = (how.platforms or builder.settings.deliver_to)[0]
        where = f"{command_mark(platform)}questions shows the next few, and so does the page (hushgate open)."
        if traits_of(platform).hosted:  # Nothing can be typed there.
            page = builder.settings.public_url
            where = f"Answer them on the page: {page}/" if page else "Answer them on the page (hushgate open)."
        text = f"Too many questions are unanswered to send more, such as “{one_line(event.payload.text, 120)}”\n{where}"
        notice = DueMessage(text, severity=severity, topic=UNSENT_QUESTIONS)
        builder.receipts.derive(Draft(event.source, new_flow_id(), notice))
