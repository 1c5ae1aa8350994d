"""The policy that needs no model, for the rules judge and fallback alike. It delivers in the producer's words."""

from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from policy.deadlines import settled_by_time
from policy.decisions import DecisionBuilder, Hold
from protocols.aggregates import LastMessage
from protocols.events import Event, fingerprint
from protocols.incidents import Notice
from protocols.messages import Message, Severity

_REPEAT_WINDOW = timedelta(hours=1)
# Past this a repeat or a progress update starts a new message, so that it does not run on unseen for ever.
_LONGEST_LIFE = timedelta(days=1)


def apply_rules(builder: DecisionBuilder, event: Event[Any]) -> None:
    if not settled_by_time(builder, event):
        (_notice if isinstance(event.payload, Notice) else _message)(builder, event)


def _message(builder: DecisionBuilder, event: Event[Message]) -> None:
    message = event.payload
    severity = builder.settings.severity_of(event.source, message.severity)
    critical = severity is Severity.CRITICAL
    platforms = builder.settings.platforms_of(event.source)
    if message.kind == "ask" or (message.kind == "progress" and not critical):
        builder.end_repeats(event.source)
    if message.kind == "ask":
        builder.ask(event, critical=critical)
    elif message.kind == "progress" and not critical:
        _progress(builder, event, platforms)
    elif original := _repeated(builder, event):
        reason = "identical to its source's previous message, so it is a count on that one"
        builder.record(event, "aggregate", reason, "join", alike=original, repeat_of=original)
    elif not critical and (severity is Severity.LOW or message.kind in ("receipt", "digest")):
        why = "low severity" if message.kind == "alert" else f"kind {message.kind}"
        builder.hold(event, builder.digest_hold(), f"{why}: it waits for the digest")
    else:
        builder.ping(event, critical=critical, since=event.due_at)


def _notice(builder: DecisionBuilder, event: Event[Notice]) -> None:
    notice = event.payload
    if notice.severity is Severity.LOW:
        builder.hold(event, builder.digest_hold(), "low severity: it waits for the digest")
    else:
        # Whoever was paged wants to know that it is over, but not to be woken again for it.
        silent = builder.quiet_until is not None and notice.status != "open"
        builder.ping(event, critical=notice.severity is Severity.CRITICAL, since=notice.since, silent=silent)


def _progress(builder: DecisionBuilder, event: Event[Message], platforms: tuple[str, ...]) -> None:
    key = f"progress/{fingerprint((event.source, event.payload.topic))}"
    if shown := builder.open_aggregate(key):
        reason = "progress edits its topic's message"
        builder.record(event, "aggregate", reason, "join", alike=key, aggregate=shown, joined=True, edits=(shown.id,))
    else:
        how = Hold("progress", key, builder.now + _LONGEST_LIFE, platforms)
        builder.send(event, how, "progress starts one silent message for its topic", critical=False, silent=True)


def _repeated(builder: DecisionBuilder, event: Event[Message]) -> int | None:
    """The sequence of the message that this one repeats. Either way it becomes its source's previous one."""
    # An id names one sending, not what is said.
    mark, memory, now = fingerprint(replace(event.payload, id=None)), builder.memory(event.source), builder.now
    last = memory.last
    if (
        last
        and last.fingerprint == mark
        and now - last.last_at <= _REPEAT_WINDOW
        and now - last.first_at < _LONGEST_LIFE
    ):
        builder.remember(event.source, replace(memory, last=replace(last, last_at=now)))
        return last.sequence
    builder.remember(event.source, replace(memory, last=LastMessage(mark, event.sequence, now, now)))
    return None
