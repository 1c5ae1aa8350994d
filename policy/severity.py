"""A source's `severity` in the config overrides what its messages say. It is applied once, as a message is stored.

So `Message.severity` is the one that counts, and `Message.stated_severity` keeps the sender's own for replay.
"""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from config.settings import Settings
from protocols.events import Draft
from protocols.messages import Message


def with_overrides(settings: Settings, drafts: Sequence[Draft[Any]]) -> Sequence[Draft[Any]]:
    """For whoever writes to the store."""
    if not any(source.severity for source in settings.sources.values()):
        return drafts
    return [overridden(settings, draft) if draft.source in settings.sources else draft for draft in drafts]


def overridden(settings: Settings, draft: Draft[Any]) -> Draft[Any]:
    """It starts from the sender's own word, so a replay applies its config and not the one of that day."""
    if not isinstance(draft.payload, Message):
        return draft
    message = _overridden(settings, draft.source, draft.payload)
    return draft if message is draft.payload else replace(draft, payload=message)


def settled(settings: Settings, source: str, stored: Message) -> Message:
    """For a message that may have been stored before its override existed, as all of format 1 were."""
    return stored if stored.stated_severity else _overridden(settings, source, stored)


def _overridden(settings: Settings, source: str, message: Message) -> Message:
    stated = message.stated_severity or message.severity
    severity = settings.severity_of(source, stated)
    if severity is message.severity:
        return message
    return replace(message, severity=severity, stated_severity=None if severity is stated else stated)
