"""Says how urgent a message is in the terms of each service behind Apprise.

Apprise's types are commands to an on-call service. `success` closes alerts, and picks them by title or by one id for
the whole URL, so it could close an outage that goes on: it is never sent. To Opsgenie and Jira, `info` is a note on an
alert, and with none to add it to they send nothing and report success. Priorities are not taken from the type at all.
"""

import re
from typing import NamedTuple

from apprise import NotifyBase, NotifyType

from platforms.base import Envelope

_INFO, _WARNING, _FAILURE = NotifyType.INFO, NotifyType.WARNING, NotifyType.FAILURE


class _Scale(NamedTuple):
    """Each tuple is for a message that is silent, low, normal, high and critical."""

    types: tuple[NotifyType, ...] = (_INFO, _INFO, _INFO, _FAILURE, _FAILURE)
    option: str = "priority"
    """Both the plug-in's attribute and the URL's parameter."""
    values: tuple[int | str, ...] = ()


_OPSGENIE = _Scale((_WARNING, _WARNING, _WARNING, _FAILURE, _FAILURE), values=(5, 5, 3, 2, 1))
_SCALES = {
    "NotifyOpsgenie": _OPSGENIE,
    "NotifyJira": _OPSGENIE,
    "NotifySplunk": _Scale((_INFO, _INFO, _WARNING, _FAILURE, _FAILURE)),
    "NotifyPagerDuty": _Scale(option="severity", values=("info", "info", "warning", "error", "critical")),
    # Pushover's 2 repeats until it is acknowledged there, even after a recovery.
    "NotifyPushover": _Scale(values=(-1, 0, 0, 0, 1)),
    "NotifyNtfy": _Scale(values=("low", "default", "default", "high", "max")),
    "NotifyGotify": _Scale(values=(3, 5, 5, 8, 10)),
}


class Urgency:
    """What the URL itself sets is the owner's choice, and stays."""

    def __init__(self, service: NotifyBase, url: str) -> None:
        self._service = service
        self._scale = scale = _SCALES.get(type(service).__name__, _Scale())
        self._values = () if re.search(f"[?&;]{scale.option}=", url, re.IGNORECASE) else scale.values
        # Splunk On-Call takes all that share an id for one incident, which pages once. Apprise's default is shared.
        shared_id = f"{service.app_id}/{getattr(service, 'routing_key', None)}"
        self._needs_id = getattr(service, "entity_id", None) == shared_id

    def apply(self, envelope: Envelope) -> NotifyType:
        """Sets the service up for this message, and returns the type to send it with."""
        level = 0 if envelope.silent else envelope.severity.rank + 1
        if self._values:
            setattr(self._service, self._scale.option, self._values[level])
        if self._needs_id:
            vars(self._service)["entity_id"] = f"hushgate/{envelope.key}"
        return self._scale.types[level]
