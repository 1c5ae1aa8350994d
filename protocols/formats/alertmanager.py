"""The webhooks of Alertmanager and of Grafana, whose body is Alertmanager's with more in it."""

from collections.abc import Callable

from protocols.formats.alerts import alert_message
from protocols.formats.shaping import for_the_digest, link, maybe_trial, notification, trial
from protocols.formats.wire import Fields, Post
from protocols.intake import BadInput
from protocols.messages import Message
from protocols.text import plural


def translate(post: Post) -> list[Message]:
    return _group(post.json(), _alert)


def translate_grafana(post: Post) -> list[Message]:
    def alert_or_test(alert: Fields, group: Fields) -> Message:
        if (alert["labels"].text("alertname"), alert["labels"].text("instance")) == ("TestAlert", "Grafana"):
            return trial(Message("Grafana's test notification arrived."), post.nonce)
        return _alert(alert, group)

    body = post.json()
    if "alerts" not in body:  # A custom payload, or Grafana's old alerting.
        message = notification(body.text("message"), body.text("title"), link(body.text("ruleUrl")))
        return [maybe_trial(message, post.nonce)]
    return _group(body, alert_or_test)


def grafana_signature(post: Post) -> tuple[bytes, str]:
    # The timestamp's header has no default name.
    stamp = post.headers.text("x-grafana-alerting-timestamp", "x-grafana-alerting-signature-timestamp")
    content = f"{stamp}:".encode() + post.body if stamp else post.body
    return content, post.headers.text("x-grafana-alerting-signature")


def _group(group: Fields, translate_one: Callable[[Fields, Fields], Message]) -> list[Message]:
    alerts = group.each("alerts")
    messages, complaint = [], "`alerts` must be a list of one or more alerts"
    for index, alert in enumerate(alerts):
        try:
            messages.append(translate_one(alert, group))
        except BadInput as error:
            complaint = f"`alerts[{index}]`: {error}"
    if not messages:
        raise BadInput(complaint)
    # The sender is told that all went well, or it would send the good ones again. So the owner is told of the rest.
    if unread := len(alerts) - len(messages):
        messages.append(for_the_digest(f"{plural(unread, 'alert')} in a group could not be read: {complaint}"))
    if cut := group.number("truncatedAlerts"):
        messages.append(for_the_digest(f"The sender left {plural(cut, 'alert')} out of a group; set `max_alerts` to 0"))
    return messages


def _alert(alert: Fields, group: Fields) -> Message:
    return alert_message(
        alert["labels"].texts(),
        alert["annotations"].texts(),
        alert.time("startsAt"),
        link(alert.text("panelURL"), alert.text("dashboardURL"), alert.text("generatorURL"), group.text("externalURL")),
        resolved=(alert.text("status") or group.text("status")) == "resolved",
        fingerprint=alert.text("fingerprint"),
    )
