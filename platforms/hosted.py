"""The base of the platforms that the gateway serves itself.

A chat service takes on the job of reaching the phone. Here nobody does, so a message that is sent stays awaited until
a phone has fetched it, and actors/executor/unfetched.py acts on those that none has.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from platforms.base import Envelope, Host, PlatformError
from platforms.blocking import BlockingPlatform
from platforms.phone_store import Kept, PhoneStore
from protocols.deliveries import Part
from protocols.files import Upload
from protocols.messages import Severity
from stream.store import Unavailable

SILENT, CRITICAL = 2, 5
_TITLE_LINE = 45
"""About what a phone shows of a title. The end of a question must not be cut off above its buttons."""
_PRIORITIES = {Severity.HIGH: 4, Severity.CRITICAL: CRITICAL}


class HostedPlatform(BlockingPlatform):
    name: str

    def __init__(self, host: Host) -> None:
        super().__init__()
        self.settings, self.clock = host
        self.store = PhoneStore(host.settings.current.data_dir, host.clock)

    def look_at_phones(self) -> str | None:
        """Takes in phones that have come or gone. Returns what the owner must do before any message can arrive."""
        return None

    def upload(self, upload: Upload, envelope: Envelope) -> str:
        """A notification holds one file, which the phone fetches from the gateway."""
        return self.send(Part(upload.file.name, attachment=upload.file), envelope)

    def close(self) -> None:
        super().close()
        self.store.close()

    def _keep_edit(self, message_id: str, part: Part) -> Kept:
        # With no sound, since an edit brings back a notification that the owner has dismissed.
        if (edit := self.store.keep_edit(self.name, message_id, part, SILENT)) is None:
            raise PlatformError("rejected", "it was sent from another data folder")
        return edit


def priority_of(envelope: Envelope) -> int:
    return SILENT if envelope.silent else _PRIORITIES.get(envelope.severity, 3)


def title_and_body(part: Part) -> tuple[str, str]:
    """A notification cuts its title to one line, so a heading that is long, or is all there is, goes in the body."""
    if part.file:
        return "", "The whole text is attached."
    title, body = part.text[: part.bold], part.text[part.bold :].lstrip("\n")
    return (title, body) if body and len(title) <= _TITLE_LINE and "\n" not in title else ("", part.text)


@contextmanager
def using_store() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        # Not "unreachable", which would wait five minutes for a file that will not mend itself.
        raise PlatformError("blocked", str(error)) from None
