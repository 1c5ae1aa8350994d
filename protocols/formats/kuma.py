"""Uptime Kuma's webhook. Its `monitor` holds passwords too, so only the fields named here are kept."""

import re

from msgspec.structs import replace

from protocols.formats.shaping import link, maybe_trial, notification, plain_name, rated
from protocols.formats.wire import Fields, Post, read_json
from protocols.label_limits import kept_labels
from protocols.messages import Evidence, Message, Severity
from protocols.text import clip, one_line

_STATUSES = {"0": "down", "1": "up", "2": "pending", "3": "under maintenance"}
_STATUSES |= {status.rpartition(" ")[2]: status for status in _STATUSES.values()}
_HOST = re.compile(r"https?://(\[[^\]]*\]|[^/:?#]+)")
_MAX_REASON = 2000
_MAX_DESCRIPTION = 300


def translate(post: Post) -> list[Message]:
    if post.body:
        body = post.fields(json_in="data")
        said, heartbeat, monitor = body.text("msg"), body["heartbeat"], body["monitor"]
    else:
        said = post.query.text("msg")
        heartbeat, monitor = (read_json(post.query.text(name) or "{}") for name in ("heartbeat", "monitor"))
    if heartbeat and monitor:
        return [_beat(heartbeat, monitor)]
    # The test button, a certificate that is about to expire, or a custom body with only Kuma's sentence.
    down = "[🔴 Down]" in said or heartbeat.number("status") == 0
    message = notification(said or heartbeat.text("msg"), severity=Severity.CRITICAL if down else Severity.NORMAL)
    return [maybe_trial(message, post.nonce)]


def former_name(name: str, open_names: list[str]) -> str:
    """The incident that a recovery ends: its own, else that of its monitor before it was renamed.

    A failure is never matched in this way. If two Kumas share a token, one's monitor must not pass for the other's.
    """
    mark = name[name.rindex("~") :]
    return name if name in open_names else next((other for other in open_names if other.endswith(mark)), name)


def _beat(heartbeat: Fields, monitor: Fields) -> Message:
    name, url = one_line(monitor.text("name"), 150) or "A monitor", link(monitor.text("url"))
    host = one_line(":".join(filter(None, [monitor.text("hostname"), monitor.text("port")])), 256)
    where = f" ({host})" if monitor.text("hostname") and not url else ""
    # A custom body may give the status as Kuma words it, such as "🔴 Down".
    status = _STATUSES.get(heartbeat.text("status").strip().lower().rpartition(" ")[2], "in an unknown state")
    reason, labels = clip(heartbeat.text("msg").strip(), _MAX_REASON), _labels(monitor, name, url)
    lines = [f"{name}{where} is {status}{': ' if reason else ''}{reason}"]
    lines += [f"Group: {labels['group']}"] if "group" in labels else []
    lines += [clip(about, _MAX_DESCRIPTION)] if (about := monitor.text("description").strip()) else []
    message = Message("\n".join(lines), url=url, labels=labels)
    # Kuma follows "pending" with "down" if its retries fail too.
    if status in ("pending", "under maintenance"):
        return replace(message, severity=Severity.LOW, kind="digest")
    tagged = next((value for tag, value in labels.items() if tag.lower() == "severity"), None)
    message = rated(replace(message, severity=Severity.CRITICAL), tagged)
    if status not in ("up", "down"):
        return message
    # A group's reason lists its members that are down, so a new one is news. Any other's holds live readings.
    is_group = monitor.text("type") == "group"
    # A reminder that it is still down has its own time, which is no start.
    reminder = status == "down" and heartbeat.text("important").lower() in ("false", "0")
    evidence = Evidence(
        anomaly_id=f"{plain_name(name) or 'monitor'}~{monitor.number('id') or heartbeat.number('monitorID') or 0}",
        state="resolved" if status == "up" else "changed" if is_group else "open",
        evidence=None if is_group else {},  # With none, the latch compares the text.
        started_at=None if reminder else heartbeat.time("time"),
        cause=reason if status == "down" else None,
    )
    return replace(message, evidence=evidence)


def _labels(monitor: Fields, name: str, url: str | None) -> dict[str, str]:
    tags: dict[str, list[str]] = {}
    for tag in monitor.each("tags"):
        tags.setdefault(tag.text("name").strip(), []).append(tag.text("value").strip() or "true")
    groups = monitor.items("path")[:-1] or monitor.text("pathName").removesuffix(monitor.text("name")).split(" / ")[:-1]
    address = _HOST.match(url or "")
    own = {
        "monitor": name,
        "type": monitor.text("type"),
        "group": one_line(" / ".join(groups), 256),
        # A monitor keeps the fields of every type that it has had, so an HTTP one may hold a stale host name.
        "host": address[1] if address else monitor.text("hostname"),
    }
    return kept_labels(own | {tag: ",".join(values) for tag, values in tags.items()})
