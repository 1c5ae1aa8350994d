"""The webhooks of Alertmanager and of Grafana, whose body is Alertmanager's with more in it."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from protocols.events import fingerprint
from protocols.formats.alerts import alert_message
from protocols.formats.shaping import for_the_digest, link, maybe_trial, notification, rated, trial
from protocols.formats.wire import Fields, Post
from protocols.intake import BadInput
from protocols.label_limits import kept_labels
from protocols.messages import Message, Severity, rate
from protocols.text import one_line, plural

_MAX_READINGS = 8
# One item of `valueString`: [ var='B' metric='load' labels={host=a} value=3.5 ]
_READING = re.compile(
    r"\[ (?:var='([^']{0,99})' )?(?:metric='([^']{0,200})' )?[^\[\]]{0,2000}?value=([^\s\]]{1,40}) \]"
)


def translate(post: Post) -> list[Message]:
    return _group(post, post.json(), lambda alert, group: replace(_alert(alert, group), format="prometheus"))


def translate_grafana(post: Post) -> list[Message]:
    def alert_or_test(alert: Fields, group: Fields) -> Message:
        if (alert["labels"].text("alertname"), alert["labels"].text("instance")) == ("TestAlert", "Grafana"):
            return trial(Message("Grafana's test notification arrived."), post.nonce)
        return _alert(alert, group)

    body = post.json()
    return _group(post, body, alert_or_test) if "alerts" in body else [maybe_trial(_custom(body), post.nonce)]


def grafana_signature(post: Post) -> tuple[bytes, str]:
    # The timestamp's header has no default name.
    stamp = post.headers.text("x-grafana-alerting-timestamp", "x-grafana-alerting-signature-timestamp")
    content = f"{stamp}:".encode() + post.body if stamp else post.body
    return content, post.headers.text("x-grafana-alerting-signature")


def _custom(body: Fields) -> Message:
    """A custom payload, or Grafana's old alerting."""
    title, state = body.text("title", "ruleName"), one_line(body.text("state", "status"), 40)
    matches = [(match.text("metric"), match.text("value")) for match in body.each("evalMatches")]
    lines = [body.text("message"), *_values(matches)]
    if (title or any(lines)) and state.replace("_", " ").lower() not in title.lower():
        lines.append(f"State: {state}")
    labels = {**body["tags"].texts(), **body["labels"].texts()}
    message = notification("\n".join(filter(None, lines)), title, link(body.text("ruleUrl")), labels=labels)
    return rated(message, body.text("severity") or labels.get("severity"))


def _group(post: Post, group: Fields, translate_one: Callable[[Fields, Fields], Message]) -> list[Message]:
    alerts = group.each("alerts")
    messages, complaint = [], "`alerts` must be a list of one or more alerts"
    for index, alert in enumerate(alerts):
        try:
            messages.append(translate_one(alert, group))
        except BadInput as error:
            words = one_line(alert["annotations"].text("summary", "description", "message"), 300)
            complaint = f"`alerts[{index}]`: {error}" + (f". It says: {words}" if words else "")
    if not messages:
        raise BadInput(complaint)
    # The sender is told that all went well, or it would send the good ones again. So the owner is told of the rest.
    missing = (
        (len(alerts) - len(messages), f"could not be read: {complaint}"),
        (group.number("truncatedAlerts") or 0, "did not arrive; set `max_alerts` to 0 in the sender"),
    )
    return messages + [_missing(post, group, messages, count, why) for count, why in missing if count > 0]


def _missing(post: Post, group: Fields, arrived: list[Message], count: int, why: str) -> Message:
    """A message about alerts that are missing from a post. Any may be an outage, so it has their group's severity."""
    labels = kept_labels(group["groupLabels"].texts())
    name = one_line(" ".join(labels.values()), 100)
    text = f"{plural(count, 'more alert')} of {f'the group {name}' if name else 'a group'} {why}"
    if group.text("status") == "resolved":
        return for_the_digest(text)
    stated = [labels["severity"]] if "severity" in labels else ["normal", *{each.severity for each in arrived}]
    if (severity := rate(*stated)[0]) is Severity.LOW:
        return for_the_digest(text)
    # The group is sent again and again. Under one id it is told once a day, and again whenever the count doubles.
    id_ = fingerprint((group.text("groupKey"), labels, why[:9], severity, count.bit_length(), post.now.date()))
    return replace(notification(text, url=link(group.text("externalURL")), severity=severity, labels=labels), id=id_)


def _alert(alert: Fields, group: Fields) -> Message:
    image = link(alert.text("imageURL"))
    return alert_message(
        alert["labels"].texts(),
        alert["annotations"].texts(),
        alert.time("startsAt"),
        link(alert.text("panelURL"), alert.text("dashboardURL"), alert.text("generatorURL"), group.text("externalURL")),
        resolved=(alert.text("status") or group.text("status")).strip().lower() == "resolved",
        fingerprint=alert.text("fingerprint"),
        ends_at=alert.time("endsAt"),
        readings=[*_readings(alert), *([f"Graph: {image}"] if image else [])],
    )


def _readings(alert: Fields) -> list[str]:
    """Grafana's results by query. Only `valueString` names the series of a classic condition."""
    written = _READING.findall(alert.text("valueString")[:4000])
    if alert["values"] and not any(metric for _, metric, _ in written):
        return _values(list(alert["values"].texts().items()))
    return _values([(metric or query, value) for query, metric, value in written])


def _values(readings: list[tuple[str, str]]) -> list[str]:
    shown = [f"{one_line(name, 60)} = {_number(value)}" for name, value in readings[:_MAX_READINGS] if value]
    more = f", and {len(readings) - _MAX_READINGS:,} more" if len(readings) > _MAX_READINGS else ""
    return [f"Values: {', '.join(shown)}{more}"] if shown else []


def _number(written: str) -> str:
    """Without the long tail of a float."""
    try:
        value = float(written)
    except ValueError:
        return one_line(written, 40)
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e18 else f"{value:.6g}"
