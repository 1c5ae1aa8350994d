"""Standard output, for when no other platform is configured."""

import textwrap
from datetime import datetime

from platforms.base import Envelope, Platform, PlatformError, marked_as_repeat
from platforms.descriptor import Descriptor
from protocols.deliveries import Part
from protocols.events import new_flow_id
from protocols.text import printable

DESCRIPTOR = Descriptor("platforms.console:Console")


class Console(Platform):
    def __init__(self, config: None = None) -> None:
        """It has no settings."""

    def send(self, part: Part, envelope: Envelope) -> str:
        self._print(marked_as_repeat(part) if envelope.doubt else part, "(silent) " if envelope.silent else "")
        return new_flow_id()

    def edit(self, message_id: str, part: Part) -> None:
        self._print(part, "(edit) ")

    def _print(self, part: Part, label: str) -> None:
        # The indent keeps a sender's lines from passing for the start of another message.
        heading, _, body = printable(part.text).partition("\n")
        lines = [f"[{datetime.now().astimezone():%H:%M:%S}] {label}{heading}", textwrap.indent(body, "    ")]
        try:
            print("\n".join(lines).rstrip(), flush=True)
        except OSError as error:
            raise PlatformError("unreachable", f"cannot write to standard output: {error.strerror}") from None
