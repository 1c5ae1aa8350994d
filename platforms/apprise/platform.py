"""SMS, email, push and whatever else Apprise can reach. It cannot listen or edit."""

import re
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import suppress

import apprise
import requests.utils
from apprise.attachment.file import AttachFile
from apprise.attachment.memory import AttachMemory
from apprise.logger import quiet_logs
from msgspec.structs import replace

from config import platforms
from platforms.apprise.urgency import Urgency
from platforms.base import REPEAT_MARK, Envelope, Limits, Platform, PlatformError, marked_as_repeat
from protocols.deliveries import Part
from protocols.files import MAX_FILE_BYTES, Upload
from protocols.text import one_line

_LEAST_ROOM = 600
"""Four SMS. One is too short to say what broke, and each costs money."""
_KEPT_END = 150
"""The notes that say a message is late, moved or repeated are at its end."""
_TITLE = 200
_NO_FILES = "(The file did not come: this service did not take it. It is on hushgate's page.)"
_CUT = "\n… (cut short: `hushgate trace` has all of it) …\n"
# A URL may lead to a chat, where Apprise lets these ping.
_MASS_MENTION = re.compile(r"@(?=everyone|here|channel)|<(?=[!@])")

# No ambient proxy may redirect a message. Apprise has no option for that, and nothing else here uses requests.
vars(requests.utils)["getproxies"] = dict


class Apprise(Platform):
    limits = Limits(
        text=4000, per_second=1, burst=4, edits=False, files=False, upload_bytes=MAX_FILE_BYTES, uploads_with_text=True
    )

    def __init__(self, config: platforms.Apprise) -> None:
        self._services: dict[str, tuple[apprise.NotifyBase, Urgency]] = {}
        self._unusable: dict[str, str] = {}
        self._uploading: Future[bool] = Future()
        for index, url in enumerate(config.urls):
            key = f"urls[{index}]"
            with quiet_logs():  # Its log lines may quote a URL, which is a password.
                service = apprise.Apprise.instantiate(url.reveal())
            if service is None:
                self._unusable[key] = _fault(key, "is not a URL that Apprise can use")
            elif len(service) > 1:
                # Apprise fails the whole URL if one of them fails, so the others would get every retry.
                self._unusable[key] = _fault(key, f"has {len(service)} recipients: give each a URL of its own")
            else:
                self._services[key] = service, Urgency(service, url.reveal())

    @property
    def unusable(self) -> list[str]:
        return list(self._unusable.values())

    def connect(self) -> None:
        if not self._services:
            raise PlatformError("blocked", "; ".join(self.unusable))
        self.destinations = {**self.destinations, **self._unusable}

    def send(self, part: Part, envelope: Envelope) -> str:
        """It has arrived if any URL took it. Trying again for the sake of one would repeat it on the others."""
        if envelope.doubt and not part.text.endswith(REPEAT_MARK):
            part = marked_as_repeat(part)
        faults: dict[str, str | None] = {}
        for key, (service, urgency) in self._services.items():
            kind, plain, taken = urgency.apply(envelope), part, False
            if envelope.uploads:
                plain = replace(part, text=f"{part.text}\n{_NO_FILES}")
            if envelope.uploads and service.attachment_support:
                taken, plain = self._notify_with_files(service, part, kind, envelope.uploads), marked_as_repeat(plain)
            # A refused attachment fails the call, often after the text has arrived, and would do so on every retry.
            taken = taken or _notify(service, plain, kind, attach=not envelope.doubt)
            faults[key] = None if taken else _fault(key, f"({service.service_name}) did not take the message")
        faults |= self._unusable
        if all(faults.values()):
            raise PlatformError("unknown", "; ".join(filter(None, faults.values())))
        self.destinations = faults
        return envelope.key

    def _notify_with_files(
        self, service: apprise.NotifyBase, part: Part, kind: apprise.NotifyType, uploads: Sequence[Upload]
    ) -> bool:
        """Apprise's calls cannot be ended, so this one is made on a thread that `interrupt` leaves behind."""
        taken = self._uploading = Future[bool]()

        def notify() -> None:
            with suppress(InvalidStateError):
                taken.set_result(_notify(service, part, kind, attach=True, uploads=uploads))

        threading.Thread(target=notify, name="apprise-upload", daemon=True).start()
        try:
            return taken.result()
        except CancelledError:
            raise PlatformError("unknown", "the upload was broken off") from None

    def interrupt(self) -> None:
        self._uploading.cancel()

    def edit(self, message_id: str, part: Part) -> None:
        raise PlatformError("rejected", "what Apprise has sent cannot be changed")


def _fault(key: str, what: str) -> str:
    return f"`platforms.apprise.{key}` {what}"


def _notify(
    service: apprise.NotifyBase, part: Part, kind: apprise.NotifyType, *, attach: bool, uploads: Sequence[Upload] = ()
) -> bool:
    title, body = part.text[: part.bold], part.text[part.bold :].lstrip("\n")
    if not body or title != one_line(title, min(_TITLE, service.title_maxlen)):
        # On one line, or Apprise would spend a whole SMS on the heading.
        title, body = "", ": ".join(filter(None, (title, body)))
    body, whole = _inert(body), None
    if len(body) > (room := max(_LEAST_ROOM, service.body_maxlen)):
        body = body[: room - len(_CUT) - _KEPT_END] + _CUT + body[-_KEPT_END:]
        whole = AttachMemory(part.text, "hushgate.txt", "text/plain") if attach and service.attachment_support else None
    # Left to themselves, services refuse or silently cut what is too long.
    overflow = "split" if service.overflow_mode == apprise.OverflowMode.UPSTREAM else service.overflow_mode
    try:
        files = [
            AttachFile(str(path), name=file.name, mimetype=file.media_type)  # type: ignore[no-untyped-call]
            for file, path in uploads
        ]
        with quiet_logs():
            return bool(
                service.notify(
                    notify_type=kind,
                    body=body,
                    title=_inert(title),
                    body_format="text",
                    attach=[*files, whole] if whole is not None else files or None,
                    overflow=overflow,
                )
            )
    except Exception:  # Each of a hundred plug-ins fails in its own way, and its words may hold the URL.
        return False


def _inert(text: str) -> str:
    return _MASS_MENTION.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)
