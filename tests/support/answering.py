"""The owner's taps and replies on a timeline, and alerts about hosts."""

import itertools

from protocols.inbound import Inbound
from protocols.record import GATEWAY
from tests.support.harness import observation

_IDS = itertools.count()


def _inbound(day, kind, message, text):
    fields = {"author": "1", "by_owner": True, "addressed": True, "target": message.id}
    platform = platform_of(day, message)
    day.append(GATEWAY, Inbound(platform=platform, id=str(next(_IDS)), kind=kind, text=text, **fields))
    day.simulation.settle()
    day.wait(10)


def tap(day, message, label="Ack", buttons=None):
    """`buttons` are those of an earlier look at the message."""
    _inbound(day, "tap", message, next(each.data for each in buttons or message.buttons if each.label == label))


def reply(day, message, text):
    _inbound(day, "message", message, text)


def platform_of(day, message):
    return day.views.value("SELECT platform FROM posted WHERE message_id = ?", message.id)


def on_host(host, name, state="open", severity="normal"):
    return observation(f"{name}-{host}", state, severity) | {"labels": {"alertname": name, "instance": f"{host}:9100"}}


TELEGRAM = {"telegram": {"token": "1:a", "owner_id": 1}}
APPRISE = {"apprise": {"urls": ["json://127.0.0.1"]}}
