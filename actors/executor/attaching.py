"""Finds out which of a message's files one platform can be given, and where they are."""

from config.settings import LiveSettings
from platforms.base import Limits
from policy import attachments
from policy.wording.contents import Contents
from protocols.deliveries import Delivery
from protocols.events import HOST
from protocols.files import File, Upload
from stream.files import FileStore

_ON_PAGE = "hushgate's page has it"


class Attacher:
    def __init__(self, platform: str, limits: Limits, files: FileStore | None, settings: LiveSettings) -> None:
        """A replay has no `files`."""
        self._platform, self._limits, self._files, self._settings = platform, limits, files, settings
        self.too_slow: set[int] = set()
        """Deliveries that must go without their files."""

    def of(self, delivery: Delivery, contents: Contents) -> attachments.Attachments:
        if delivery.rendering:
            return attachments.as_it_went(contents, delivery.rendering.files)
        slow = f"it took too long to send; {_ON_PAGE}" if delivery.id in self.too_slow else None
        return attachments.choose(contents, lambda file: slow or self.obstacle(file))

    def obstacle(self, file: File) -> str | None:
        if not (self._files and self._files.has(file)):
            elsewhere = file.host != HOST and self._settings.current.stream.backend == "redis"
            return f"it is on the other host, {file.host}" if elsewhere else "the gateway no longer has it"
        if not (most := self._limits.upload_bytes):
            return f"{self._platform} takes no files; {_ON_PAGE}"
        return f"{self._platform} takes {most >> 20} MiB at most; {_ON_PAGE}" if file.size > most else None

    def upload(self, file: File) -> Upload:
        assert self._files is not None, "`obstacle` is asked first"
        return Upload(file, self._files.path(file.digest))
