"""A file that came with a message. The message holds this record, and stream/files.py holds the content."""

import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from protocols.record import Record
from protocols.text import one_line

MAX_FILE_BYTES = 20 * 1024 * 1024
MAX_FILES = 20
"""For one message."""
TOO_LARGE = f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB"
PICTURES = {"image/png": (".png",), "image/jpeg": (".jpg", ".jpeg"), "image/gif": (".gif",), "image/webp": (".webp",)}
"""With their extensions. Not SVG, which can hold a script."""
_MAX_NAME = 60


class File(Record, frozen=True):
    name: str
    """Only ever shown. It is no part of any path."""
    size: int = 0
    digest: str = ""
    """The SHA-256 of its content, if that was kept."""
    picture: str | None = None
    """Its media type, if its bytes are those of a picture."""
    host: str = ""
    """Where it was kept."""
    lost: str | None = None
    """Why it does not reach the owner, in words that follow "NAME did not come:"."""

    @property
    def media_type(self) -> str:
        return self.picture or "application/octet-stream"


class Upload(NamedTuple):
    """A file on its way to a platform."""

    file: File
    path: Path


def file_name(given: str, picture: str | None = None) -> str:
    """Safe in a header and on a phone. A picture gets its true extension, since that is what chat apps go by."""
    last = re.split(r"[/\\]", given.encode(errors="replace").decode())[-1]
    name = PurePosixPath(re.sub(r'["<>\ufffd]', "_", one_line(last, 1000)).lstrip(". "))
    stem, suffix = (name.stem, name.suffix) if len(name.suffix) <= 10 else (name.name, "")
    if picture and suffix.lower() not in PICTURES[picture]:
        suffix = PICTURES[picture][0]
    return (stem[:_MAX_NAME] or ("picture" if picture else "file")) + suffix
