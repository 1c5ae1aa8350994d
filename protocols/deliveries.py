"""The life of a message on a platform. A delivery's id is the sequence of the event that asked for it."""

from datetime import datetime
from typing import Literal

from protocols.aggregates import Aggregate
from protocols.files import File
from protocols.record import Record

Fault = Literal["unreachable", "unknown", "throttled", "blocked", "rejected"]
"""
unreachable  nothing was sent
unknown      it may have arrived
throttled    the platform asked us to wait
blocked      nothing will arrive until a person fixes the token or the chat
rejected     the platform will not take this message
"""


class Button(Record, frozen=True):
    label: str
    """At most 70 characters."""
    data: str
    """At most 40 ASCII characters, and unique in its message."""


class Page(Record, frozen=True):
    """A message as any platform can show it. All of it is plain text."""

    heading: str
    body: str = ""
    attachment: str | None = None
    buttons: tuple[Button, ...] = ()


class Part(Record, frozen=True):
    """As much of a page as a platform takes in one call."""

    text: str
    bold: int = 0
    """How many leading characters are the heading."""
    file: bool = False
    buttons: tuple[Button, ...] = ()
    """At most 25."""
    attachment: File | None = None
    """For a platform whose phones fetch a sender's file from the gateway. The text is its name."""


class Posted(Record, frozen=True):
    message_id: str
    fingerprint: str
    file: bool = False


class DeliveryRequested(Record, frozen=True):
    aggregate: int
    platforms: tuple[str, ...]
    due_at: datetime
    critical: bool = False
    silent: bool = False
    note: str | None = None
    """Shown under the message."""
    high: bool | None = None
    """It goes before all but criticals. None only in events of format 1."""


class DeliveryMoved(Record, frozen=True):
    delivery: int
    platforms: tuple[str, ...]
    note: str


class CatchUp(Record, frozen=True):
    """Replaces deliveries that a gap made late. Its sequence is the new aggregate's id and delivery's id."""

    replaces: tuple[int, ...]
    aggregate: Aggregate
    platforms: tuple[str, ...]
    in_doubt: bool = False
    note: str | None = None
    high: bool | None = None


class DeliveryAttempted(Record, frozen=True):
    """Written before each call, so that after a crash we know which message may have arrived."""

    delivery: int
    platform: str


class DeliveryResumed(Record, frozen=True):
    """A sender is about to build a message that an earlier one left. Repeated, it shows that building kills them."""

    delivery: int


class DeliverySetAside(Record, frozen=True):
    """The message cannot be built or sent, so a short form goes in its place."""

    delivery: int
    error: str


class DeliveryFailed(Record, frozen=True):
    delivery: int
    platform: str
    fault: Fault
    error: str
    retry_at: datetime | None = None
    in_doubt: bool = False


class Rendering(Record, frozen=True):
    """What must hold steady once the first part is out."""

    as_of: int
    footer: str = ""
    omitted: tuple[int, ...] = ()
    rest: tuple[Part, ...] = ()
    silent: bool = False
    chat: str | None = None
    """Where its message ids hold, on a platform that uses them again elsewhere."""
    files: tuple[File, ...] = ()
    """What the message says of its senders' files: each goes with it, or is `lost`."""
    files_follow: bool = False
    """They are uploaded once the text is out."""


class PartConfirmed(Record, frozen=True):
    delivery: int
    platform: str
    message_id: str
    fingerprint: str
    text: str = ""
    file: bool = False
    rendering: Rendering | None = None
    """Given with the first part."""


class DeliveryConfirmed(PartConfirmed, frozen=True):
    """The last part, and so the whole message, has arrived."""


class FallbackDelivered(Record, frozen=True):
    delivery: int
    platform: str
    message_id: str


class DeliveryUnfetched(Record, frozen=True):
    """It was left for a phone, and none has come for it. It can still be fetched."""

    delivery: int
    platform: str
    error: str
    copied: bool = False
    """A request for a copy on the next platform follows."""


class DeliveryFetched(Record, frozen=True):
    """A phone has come for it after all."""

    delivery: int
    platform: str


class DeliverySkipped(Record, frozen=True):
    delivery: int
    reason: str


class DeliveryEdited(Record, frozen=True):
    delivery: int
    platform: str
    as_of: int
    posted: tuple[Posted, ...]
    error: str | None = None
    retry_at: datetime | None = None
    correction: str | None = None
    """The platform cannot edit, so a correction was sent. This stands for what it said."""


class UploadAttempted(Record, frozen=True):
    """Like `UploadFinished`, it is about the first of the delivery's `uploads`."""

    delivery: int
    platform: str


class UploadFinished(Record, frozen=True):
    delivery: int
    platform: str
    message_id: str = ""
    error: str | None = None
    """Why it was given up."""


class Delivery(Record, frozen=True):
    """A message's state on one platform, built from the events above."""

    id: int
    aggregate: int
    platforms: tuple[str, ...]
    due_at: datetime
    critical: bool = False
    silent: bool = False
    note: str | None = None
    state: Literal["queued", "sent", "skipped", "merged"] = "queued"
    in_doubt: bool = False
    doubt_since: datetime | None = None
    maybe_elsewhere: bool = False
    """It may have arrived in another message or on another platform, where no platform can look for it."""
    rejections: int = 0
    error: str | None = None
    not_before: datetime | None = None
    posted: tuple[Posted, ...] = ()
    rendering: Rendering | None = None
    sent_at: datetime | None = None
    gist: str = ""
    correction: str = ""
    corrected_at: datetime | None = None
    resumptions: int = 0
    """Since anything else last happened to it."""
    set_aside: str | None = None
    """Why it is in its short form."""
    unfetched: bool = False
    fetched_late_at: datetime | None = None
    uploads: tuple[File, ...] = ()
    """The files that have yet to follow its text."""
    upload_tries: int = 0
    # Its place in the queue: see stream/views/queue.py.
    high: bool = False
    source: str | None = None
    turn: int | None = None
