"""Each event of a trace in plain words.

It reads events as JSON, since that is how a remote gateway gives them, and a source's token gets some with no payload.
"""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal, NamedTuple

from protocols.text import one_line, plural

Json = dict[str, Any]
Tone = Literal["", "decision", "good", "bad"]
Clock = Callable[[datetime], str]
"""Writes a time as its reader likes it."""


class Step(NamedTuple):
    title: str
    detail: str
    tone: Tone
    label: str
    """For someone who debugs: the decider and its verb, or the platform's id for a message."""


TITLES = {
    "gateway.configured": "The gateway took up its config",
    "message.requested": "Received",
    "message.due": "Handed on",
    "gateway.decision.recorded": "Decided",
    "gateway.handoff": "The model left a note",
    "model.tokens.spent": "The model was called",
    "message.followed": "A timer waits for your Ack",
    "message.acknowledged": "You acknowledged it",
    "incident.notice": "You should hear of it",
    "incident.pinged": "A ping was used",
    "incident.action.requested": "Acted on",
    "incident.deadline.reached": "Its timer came due",
    "aggregate.deadline.reached": "Its wait ended",
    "aggregate.cancel.requested": "You cancelled it",
    "delivery.requested": "Queued",
    "delivery.merged": "Merged into a catch-up",
    "delivery.held": "Held again, as it was about to be sent",
    "delivery.attempted": "Sending",
    "delivery.resumed": "Taken up after a restart",
    "delivery.set.aside": "Cut to a short form",
    "delivery.failed": "Sending failed",
    "delivery.part.confirmed": "A part arrived",
    "delivery.confirmed": "Delivered",
    "delivery.unfetched": "No phone has it yet",
    "delivery.fetched": "A phone has it now",
    "delivery.skipped": "Not sent",
    "delivery.edited": "Its message was edited",
    "upload.attempted": "Sending a file",
    "upload.finished": "Done with a file",
    "delivery.moved": "Moved to another platform",
    "fallback.delivered": "Sent raw by fallback",
    "inbound.received": "Came in",
    "inbound.cursor.moved": "A listener kept its place",
    "answer.recorded": "You answered",
    "ask.closed": "The question ended",
    "ask.withdrawal.requested": "Its sender withdrew it",
    "ask.reoffer.requested": "To be asked again",
    "owner.message": "You wrote",
    "reply.requested": "A reply to you",
    "gateway.clock.set_back": "The clock was set back",
    "silence.changed": "A silence was set, changed or ended",
    "advice.offered": "The week's advice was worked out",
    "advice.applied.changed": "Advice was applied or undone",
    "mutes.changed": "Mutes changed",
    "callback.requested": "Calling its sender back",
    "work.requested": "Given to a worker",
    "job.tried": "Tried",
    "job.finished": "Finished",
    "drill.requested": "A drill began",
    "drill.finished": "The drill ended",
    "channel.message.received": "Heard in a channel",
    "channel.message.triaged": "Triaged",
    "channel.message.relayed": "Handed to the agent",
    "triage.noted": "Triage kept count",
    "triage.reported": "Triage reported in the digest",
    "triage.preference.changed": "You set a preference",
    "triage.correction.filed": "You corrected triage",
    "alerts.resent": "Alerts came again",
    "alerts.deadline.reached": "Alerts may have run out",
    "alerts.reviewed": "Alerts were reviewed",
    "check.pinged": "The job reported",
    "check.deadline.reached": "The job is due",
    "check.armed": "The check is armed",
    "check.removed": "The check was removed",
    "check.unknown": "No such check",
    "stream.snapshot.part": "Part of a snapshot",
    "stream.snapshot": "A snapshot was taken",
    "stream.pruned": "Old history was removed",
    "hushgate.upgrade.required": "The store was upgraded",
    "bridge.observed": "Seen on Redis",
    "bridge.would.send": "Would have been sent",
    "bridge.exported": "Outcomes were published",
}
_DECIDERS = {"agent": "the rules", "fallback": "fallback", "triage": "triage"}
_TONES: dict[str, Tone] = {
    "gateway.decision.recorded": "decision",
    "delivery.confirmed": "good",
    "answer.recorded": "good",
}
_PLAINER = {
    r"within its source's allowance": "its source has sent little lately, so it goes at once",
    r" \(\w+ slot\)|^the ping is counted$": "",
    r"the owner should hear": "you should hear of it",
    r"its deadline came: ([\d,]+) inputs? in one message": r"its wait ended: \1 in one message",
    r"by the owner": "by you",
    r"^resolved\b": "its sender ended it",
}


def plain_reason(reason: str) -> str:
    """A receipt's reason for a person. Programs read the stored one, so that stays as it is."""
    for stored, plain in _PLAINER.items():
        reason = re.sub(stored, plain, reason)
    return reason


def tell(event: Json, clock: Clock) -> Step:
    kind, payload = str(event["kind"]), event["payload"]
    tone: Tone = "bad" if payload.get("error") else _TONES.get(kind, "")
    detail = _detail(event["source"], payload, lambda at: clock(datetime.fromisoformat(at)))
    title, label = TITLES.get(kind, kind), ""
    match payload:
        case {"decidedBy": decider, "verb": verb, "turn": {"model": model}}:
            title, label = "Decided by the model", f"{decider} ({model}): {verb}"
        case {"decidedBy": decider, "verb": verb}:
            title, label = f"Decided by {_DECIDERS.get(decider, f'the {decider}')}", f"{decider}: {verb}"
        case {"delivery": _, "messageId": message_id, "platform": platform}:
            title, label = f"{title} on {platform}", f"{platform} message {message_id}"
    return Step(title, one_line(detail, 400), tone, label)


def _detail(source: str, payload: Json, clock: Callable[[str], str]) -> str:
    match payload:
        case {"verb": verb, "reason": reason}:
            held = payload.get("aggregate") if verb == "aggregate" else None
            waits = held and "closedAt" not in held and held["reason"] != "progress"
            reason = str(reason).replace("by the owner", "by you")
            return f"{reason}; until {clock(held['deadline'])}" if held and waits else reason
        case {"error": error}:
            retry = f"; next try at {clock(payload['retryAt'])}" if "retryAt" in payload else ""
            return ": ".join(filter(None, (payload.get("platform"), error))) + retry
        case {"authorId": author}:
            where = "a DM" if payload.get("direct") else f"#{payload.get('channel') or payload['channelId']}"
            return f"{next(iter(payload.get('authorNames', ())), author)} in {where}: {payload.get('text', '')}"
        case {"delivery": _, "messageId": _}:
            return "(a file)" if payload.get("file") else one_line(payload.get("text", ""), 200)
        case {"byOwner": by_owner, "platform": platform, "kind": kind, "text": text}:
            return f"a {kind} by {'you' if by_owner else 'a stranger'} on {platform}: {text}"
        case {"text": text, "platform": platform} | {"task": text, "worker": platform}:
            return f"{platform}: {one_line(text, 200)}"
        case {"text": text} | {"message": {"text": text}}:
            return f"{source}: {one_line(text, 200)}"
        case {"answer": str(answer), "via": via, "platform": platform}:
            return f"“{answer}”, by {via} on {platform}"
        case {"answer": {"answer": answer}}:
            return f"with “{answer}”"
        case {"anomalyId": name, "status": status, "severity": severity, "slot": slot}:
            return f"{name} {'has ended' if status == 'resolved' else f'is {status}'}, {severity} ({slot} slot)"
        case {"anomalyId": name, "slot": slot}:
            return f"{name}: the {slot} slot"
        case {"category": category, "why": why}:
            return f"{category}: {why}"
        case {"alerts": alerts}:
            return plural(len(alerts), "alert")
        case {"slug": slug, "lateAt": late_at}:
            return f"{slug}: late after {clock(late_at)}"
        case {"slug": slug, "signal": signal}:
            status = f", exit status {payload['exitStatus']}" if "exitStatus" in payload else ""
            return f"{slug}: {signal}{status} {payload.get('output', '')}"
        case {"platforms": [platform, *_]}:
            return f"for {platform}{', silently' * payload.get('silent', False)} {payload.get('note', '')}"
        case {"rule": rule, "subject": subject, "on": on}:
            return f"{rule} {subject}: {'on' if on else 'off'}"
        case {"passed": bool(passed), "steps": steps}:
            return "it passed" if passed else f"it failed after {plural(len(steps), 'step')}"
        case {"tokens": tokens}:
            return f"{plural(tokens, 'token')} {payload.get('failure', '')}"
        case {"until": dict(mutes)}:
            return ", ".join(f"{name or 'everything'} until {clock(end)}" for name, end in mutes.items()) or "none"
    plain = ("anomalyId", "action", "slug", "platform", "category", "reason", "why", "note", "table")
    return ", ".join(payload[key] for key in plain if key in payload)
