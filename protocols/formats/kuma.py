"""Uptime Kuma's webhook. Its `monitor` holds passwords too, so only the fields named here are kept."""

from protocols.formats.shaping import for_the_digest, link, maybe_trial, notification, plain_name
from protocols.formats.wire import Fields, Post, read_json
from protocols.messages import Evidence, Message, Severity
from protocols.text import clip, one_line

_DOWN, _UP = 0, 1
_UNDECIDED: dict[int | None, str] = {2: "is pending", 3: "is under maintenance"}
_MAX_REASON = 2000


def translate(post: Post) -> list[Message]:
    if post.body:
        body = post.fields(json_in="data")
        said, heartbeat, monitor = body.text("msg"), body["heartbeat"], body["monitor"]
    else:
        said = post.query.text("msg")
        heartbeat, monitor = (read_json(post.query.text(name) or "{}") for name in ("heartbeat", "monitor"))
    if heartbeat and monitor:
        return [_beat(heartbeat, monitor)]
    # The test button, or a certificate that is about to expire.
    return [maybe_trial(notification(said), post.nonce)]


def former_name(name: str, open_names: list[str]) -> str:
    """The incident that a recovery ends: its own, else that of its monitor before it was renamed.

    A failure is never matched in this way. If two Kumas share a token, one's monitor must not pass for the other's.
    """
    mark = name[name.rindex("~") :]
    return name if name in open_names else next((other for other in open_names if other.endswith(mark)), name)


def _beat(heartbeat: Fields, monitor: Fields) -> Message:
    name, url = one_line(monitor.text("name"), 150) or "A monitor", link(monitor.text("url"))
    status = heartbeat.number("status")
    if status not in (_DOWN, _UP):
        return for_the_digest(f"{name} {_UNDECIDED.get(status, 'is in an unknown state')}", url)
    host = one_line(":".join(filter(None, [monitor.text("hostname"), monitor.text("port")])), 256)
    where = f" ({host})" if monitor.text("hostname") and not url else ""
    reason = clip(heartbeat.text("msg").strip(), _MAX_REASON)
    tagged = next((tag.text("value") for tag in monitor.each("tags") if tag.text("name").lower() == "severity"), "")
    return Message(
        text=f"{name}{where} is {'up' if status == _UP else 'down'}{': ' if reason else ''}{reason}",
        url=url,
        severity=Severity.from_word(tagged) if tagged else Severity.CRITICAL,
        evidence=Evidence(
            anomaly_id=f"{plain_name(name) or 'monitor'}~{monitor.number('id') or heartbeat.number('monitorID') or 0}",
            state="resolved" if status == _UP else "open",
            evidence={},  # With none, the text would stand in for it, and the text holds live readings.
            started_at=heartbeat.time("time"),
        ),
    )
