"""A source's `severity` in the config, and then the rules, override what a message says. They apply as it is stored.

So `Message.severity` is the one that counts, and `Message.stated_severity` keeps the sender's own for replay. An
incident outlasts a rule's hours, so the latch applies the rules to it instead: see policy/incidents/holds.py.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from config.settings import Settings
from policy.rules import NO_RULE, rules_of
from protocols.events import Draft
from protocols.messages import Message


def with_overrides(settings: Settings, drafts: Sequence[Draft[Any]], now: datetime) -> Sequence[Draft[Any]]:
    """For whoever writes to the store."""
    if not (settings.rules or any(source.severity for source in settings.sources.values())):
        return drafts
    return [overridden(settings, draft, now) for draft in drafts]


def overridden(settings: Settings, draft: Draft[Any], now: datetime) -> Draft[Any]:
    """It starts from the sender's own word, so a replay applies its config and not the one of that day."""
    if not isinstance(draft.payload, Message):
        return draft
    message = before_rules(settings, draft.source, draft.payload)
    if settings.rules and not message.anomaly_id:
        outcome = rules_of(settings).outcome(draft.source, message, now)
        if outcome.severity:
            stated = message.stated_severity or message.severity
            message = replace(message, severity=outcome.severity, stated_severity=stated)
        if outcome is not NO_RULE:
            message = replace(message, ruling=outcome.ruling)
    return draft if message is draft.payload else replace(draft, payload=message)


def settled(settings: Settings, source: str, stored: Message) -> Message:
    """For a message that may have been stored before its override existed, as all of format 1 were."""
    unchanged = source not in settings.sources or stored.stated_severity or stored.ruling
    return stored if unchanged else before_rules(settings, source, stored)


def before_rules(settings: Settings, source: str, message: Message) -> Message:
    stated = message.stated_severity or message.severity
    severity = settings.severity_of(source, stated)
    if severity is message.severity and message.ruling is None:
        return message
    return replace(message, severity=severity, stated_severity=None if severity is stated else stated, ruling=None)
