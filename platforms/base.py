"""The interface for sending to a platform, with its limits and errors. feed.py is the one for listening."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from types import MappingProxyType
from typing import NamedTuple

from msgspec.structs import replace

from actors.runtime.clock import Clock
from config.settings import LiveSettings
from protocols.deliveries import Fault, Part
from protocols.files import Upload
from protocols.messages import Severity

REPEAT_MARK = "(may be a repeat)"
UPLOAD_SECONDS = 300


class PlatformError(Exception):
    def __init__(self, fault: Fault, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.fault = fault
        self.retry_after = retry_after
        self.spares_sending = False
        """It is a rate limit on another method or route than the one that posts a message."""


class GaveWay(PlatformError):
    """We broke off an upload, for a more urgent message's sake. It may have arrived."""


@contextmanager
def limited_separately() -> Iterator[None]:
    """Surrounds a call that the platform rate-limits apart from posting, so that its 429 delays no ping."""
    try:
        yield
    except PlatformError as error:
        error.spares_sending = error.fault == "throttled"
        raise


class Host(NamedTuple):
    """What a hosted platform, such as ntfy, needs of the gateway."""

    settings: LiveSettings
    clock: Clock


class Limits(NamedTuple):
    text: int
    """In UTF-16 units, which is safe however the platform counts."""
    per_second: float | None = None
    burst: int = 1
    edits: bool = True
    files: bool = True
    """False: it is given each page as one part, however long, and fits that to its services itself."""
    upload_bytes: int = 0
    """The largest of a sender's files that it takes."""
    uploads_with_text: bool = False
    """They come in the `Envelope` of a message's first part. Otherwise each follows the message, by `upload`."""


class Doubt(NamedTuple):
    """An earlier attempt may have arrived."""

    since: datetime
    seconds_ago: float


class Envelope(NamedTuple):
    key: str
    """Sixteen hex digits, the same for every attempt at one part."""
    silent: bool = False
    reply_to: str | None = None
    doubt: Doubt | None = None
    severity: Severity = Severity.HIGH
    """Of the worst in it that has not recovered. The default suits the gateway's news of its own faults."""
    uploads: tuple[Upload, ...] = ()


def marked_as_repeat(part: Part) -> Part:
    return replace(part, text=f"{part.text}\n{REPEAT_MARK}")


class Platform(ABC):
    """Calls block, are made one at a time, and raise only PlatformError."""

    limits = Limits(text=1 << 30)

    destinations: Mapping[str, str | None] = MappingProxyType({})
    """For a platform with several: what was wrong with each, or None, when a message last arrived by any."""

    @abstractmethod
    def send(self, part: Part, envelope: Envelope) -> str:
        """Returns the platform's id for the message.

        In doubt, it finds the earlier attempt and makes it show `part`, or shows that there was none,
        or else sends the part marked as a repeat.
        """

    @abstractmethod
    def edit(self, message_id: str, part: Part) -> None:
        """A part with no buttons removes those that the message had."""

    def upload(self, upload: Upload, envelope: Envelope) -> str:
        """Adds a file to the message `envelope.reply_to`, with no sound. Returns the id of what shows it."""
        raise PlatformError("rejected", "it takes no files")

    @property
    def unusable(self) -> list[str]:
        """What is wrong with its settings, as far as can be told with no call."""
        return []

    def connect(self) -> None:  # noqa: B027
        """Checks that the platform answers, without sending anything."""

    def interrupt(self) -> None:  # noqa: B027
        """From any thread: ends the call in progress."""

    def close(self) -> None:  # noqa: B027
        pass
