"""Whole copies of a live store: a backup, and the image that Redis keeps for a standby to start from."""

import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

_PIECE_BYTES = 4 * 1024 * 1024


@contextmanager
def scratch(path: Path) -> Iterator[Path]:
    """An empty file that only its owner can read, removed afterwards. One left by a crash is replaced."""
    _remove(path)
    os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    try:
        yield path
    finally:
        _remove(path)


def _remove(path: Path) -> None:
    for ending in ("", "-journal", "-wal", "-shm"):
        path.with_name(path.name + ending).unlink(missing_ok=True)


def copy(db: sqlite3.Connection, target: Path) -> None:
    """One moment of the store, as one compact file. No writer waits for it, and `db.interrupt` ends it."""
    db.execute("VACUUM INTO ?", [str(target)])


def packed(path: Path) -> Iterator[bytes]:
    packer = zlib.compressobj(1)
    with path.open("rb") as file:
        while data := file.read(_PIECE_BYTES):
            yield packer.compress(data)
    yield packer.flush()


def unpack(pieces: Iterable[bytes], target: Path) -> None:
    """Raises zlib.error unless they are one whole image."""
    unpacker = zlib.decompressobj()
    with target.open("wb") as file:
        for piece in pieces:
            file.write(unpacker.decompress(piece))
    if not unpacker.eof:
        raise zlib.error("the image in Redis is cut short")


def restore(source: Path, db: sqlite3.Connection) -> None:
    """In one transaction, so that readers see the old store or the new."""
    with closing(sqlite3.connect(source)) as image:
        image.backup(db)
