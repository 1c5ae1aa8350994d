"""The last configs that ran healthy, as they were written: a `${NAME}` stays a name."""

import hashlib
from pathlib import Path

import msgspec

from config import loader
from config.settings import Settings
from config.state.folder import DataFolder, write_durably
from protocols.record import Record

_KEPT = 5


class Written(Record, frozen=True):
    path: str | None
    """None: there was no file."""
    text: bytes

    @staticmethod
    def read(path: Path | None) -> Written:
        return Written(str(path.absolute()) if path else None, contents(path))

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.text).hexdigest()


def contents(path: Path | None) -> bytes:
    if path is None or not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(loader.MAX_BYTES)


def load(path: Path | None) -> tuple[Settings, Written]:
    """The settings, and the very text that they came from."""
    while True:
        written, settings = Written.read(path), loader.load(path)
        if written == Written.read(path):
            return settings, written


class Kept:
    def __init__(self, folder: DataFolder) -> None:
        self._file = folder.path / "healthy-configs"

    def newest_first(self) -> list[Written]:
        return msgspec.json.decode(self._file.read_bytes(), type=list[Written]) if self._file.exists() else []

    def add(self, config: Written) -> None:
        kept = self.newest_first()
        if kept[:1] != [config]:
            self._save([config, *(other for other in kept if other.text != config.text)][:_KEPT])

    def forget_after(self, config: Written) -> None:
        """So that a second rollback goes further back, and never to what the first one left."""
        kept = self.newest_first()
        if config.text in (texts := [each.text for each in kept]):
            self._save(kept[texts.index(config.text) :])

    def _save(self, configs: list[Written]) -> None:
        write_durably(self._file, msgspec.json.encode(configs))
