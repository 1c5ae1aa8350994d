"""Watches the store from outside the tree, since every actor depends on it.

While the store cannot be written, it tells the owner by the direct line, and passes on the criticals that were
accepted but are now stuck. When the store or its folder is deleted, replaced or damaged, it has the gateway stop its
tree, salvages what can be read, and has the tree started again. Senders get 503 meanwhile. It runs in real time.
"""

import math
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Protocol

from actors.runtime.actor import log
from actors.runtime.services import JournalQueue, Services
from config.state.folder import DataFolder, write_durably
from config.state.source_tokens import SourceTokens
from protocols.events import HOST
from protocols.text import plural
from stream import soundness
from stream.reports.stuck import stuck_messages
from stream.salvage import Salvaged, salvage
from stream.schema import StoreError
from stream.store import Store
from supervisors.direct_line import DirectLine

ROOM_TO_START = 1024 * 1024
_LOOK_SECONDS = 0.5
_RETRY_SECONDS = 5
_FAILING_SECONDS = 3
_STALLED_SECONDS = 60
_CHECK_EVERY_SECONDS = 600
_SIGNS_OF_DAMAGE = ("DatabaseError", "DecodeError", "malformed", "not a database", "Could not decode")


def check_at_start(folder: DataFolder, *, is_copy: bool) -> str | None:
    """Opens the store, and returns what ails it. Under a service manager an exit would be a loop that nobody hears."""
    store, ran_before = folder.store, folder.launched.exists()
    if ran_before and not is_copy and not (store.exists() and store.stat().st_size):
        return "it was missing or empty at the start"
    try:
        Store(store).close()
    except (StoreError, sqlite3.Error) as error:
        if not soundness.is_sound(store):
            return "it is corrupt"
        full = getattr(error, "sqlite_errorname", "") == "SQLITE_FULL"
        if ran_before and (full or shutil.disk_usage(folder.path).free < ROOM_TO_START):
            return "the disk is full"
        raise
    return None


class Watched(Protocol):
    services: Services

    def errors(self) -> list[str]:
        """What its actors last failed with."""

    def stop_using_store(self, damage: str) -> None:
        """Stops the tree. Senders are refused from then on."""

    def use_store_again(self) -> None: ...
    def lock_again(self) -> None: ...


class StoreWatch:
    def __init__(self, gateway: Watched, folder: DataFolder, direct: DirectLine, give_up: Callable[[str], None]):
        self._gateway, self._folder, self._direct, self._give_up = gateway, folder, direct, give_up
        self._token, self._source_tokens = folder.token(), SourceTokens(folder.path)
        self._tokens = self._source_tokens.current()
        self._lock_inode = self._inode_of_lock()
        self._stamp = soundness.stamp(folder.store)
        self._failing_since: float | None = None
        self._checked_at, self._checked_for = -math.inf, set[str]()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="store-watch", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        try:
            stopping = False
            while not stopping:
                # A last look on stopping: a store that was just deleted would go with this process.
                stopping, journal = self._stopping.wait(_LOOK_SECONDS), self._gateway.services.journal
                if damage := self._damage(journal):
                    self._recover(damage, journal)
                    stopping = self._stopping.is_set()
                else:
                    self._tell_of_failed_writes(journal)
        except Exception as error:
            log.exception("cannot recover the store")
            self._give_up(f"cannot recover the store: {error}")

    def _inode_of_lock(self) -> int | None:
        return soundness.stamp(self._folder.path / "lock").inodes[0]

    def _damage(self, journal: JournalQueue) -> str | None:
        tokens = self._source_tokens.current()
        if self._inode_of_lock() != self._lock_inode:
            return "its data folder was deleted or replaced"
        self._tokens = tokens
        if journal.damage:
            return journal.damage
        before, self._stamp = self._stamp, soundness.stamp(self._folder.store)
        if self._stamp.inodes[0] != before.inodes[0]:
            return "its files were deleted or replaced"
        if self._stamp != before and journal.served:
            journal.submit([])  # The journal knows whether it made the change itself.
        return "it is corrupt" if self._is_corrupt() else None

    def _is_corrupt(self) -> bool:
        signs = {error for error in self._gateway.errors() if any(sign in error for sign in _SIGNS_OF_DAMAGE)}
        if not signs or (signs <= self._checked_for and time.monotonic() - self._checked_at < _CHECK_EVERY_SECONDS):
            return False
        self._checked_at, self._checked_for = time.monotonic(), signs
        return not soundness.is_sound(self._folder.store, give_up=self._stopping.is_set)

    def _tell_of_failed_writes(self, journal: JournalQueue) -> None:
        services, now = self._gateway.services, time.monotonic()
        if journal.refusal or services.deposed:
            return  # Another host holds the lease, or Redis is down and that has a notice of its own.
        stalled = now - (journal.occupied_since or now) > _STALLED_SECONDS
        if not (trouble := journal.trouble or (stalled and "its writes do not finish")):
            self._failing_since = None
            if journal.served:
                self._direct.mended("writes", f"hushgate works again\n{HOST} stores messages, since {self._now()}.")
            return
        self._failing_since = self._failing_since or now
        if now - self._failing_since >= _FAILING_SECONDS:
            self._direct.fault("writes", self._refusing(trouble))
            with suppress(sqlite3.Error, StoreError), closing(services.open_views()) as views:
                self._direct.pass_on((event.source, event.payload) for event in stuck_messages(views))

    def _refusing(self, why: str) -> str:
        return (
            f"hushgate cannot store messages\nAs of {self._now()}, on {HOST}, {why}. "
            f"It refuses new messages, and passes on only criticals. Its data folder is {self._folder.path}"
        )

    def _now(self) -> str:
        services = self._gateway.services
        return f"{services.clock.now().astimezone(services.settings.current.timezone.info):%a %H:%M}"

    def _recover(self, damage: str, journal: JournalQueue) -> None:
        why = f"the store cannot be used: {damage}"
        log.error("%s", why)
        journal.damage = damage
        self._until_it_works(why, self._restore_folder)
        self._gateway.stop_using_store(damage)
        try:
            result = self._until_it_works(why, lambda: self._salvage(journal.abandoned))
        finally:
            if journal.abandoned:
                journal.abandoned.close()
        if result and self._until_it_works(why, self._open):
            self._tell_of_recovery(damage, result)
            if not self._stopping.is_set():
                self._gateway.use_store_again()

    def _until_it_works[T](self, why: str, step: Callable[[], T]) -> T | None:
        """None if the gateway is stopped first."""
        self._direct.fault("store", self._refusing(why), after=_FAILING_SECONDS)
        logged = ""
        while True:
            try:
                return step()
            except (OSError, sqlite3.Error, StoreError) as error:
                if str(error) != logged:
                    log.error("cannot recover the store yet: %s", logged := str(error))
            if self._stopping.wait(_RETRY_SECONDS):
                return None

    def _open(self) -> bool:
        Store(self._folder.store).close()
        self._stamp, self._checked_for = soundness.stamp(self._folder.store), set()
        return True

    def _restore_folder(self) -> None:
        """Senders keep their tokens, and no second gateway can start here."""
        if self._inode_of_lock() == self._lock_inode:
            return
        self._folder.create()
        write_durably(self._folder.token_file, f"{self._token}\n".encode())
        for source, token in self._tokens.items():
            self._source_tokens.save(source, token)
        self._gateway.lock_again()
        self._lock_inode = self._inode_of_lock()

    def _salvage(self, old: Store | None) -> Salvaged:
        self._restore_folder()
        store, is_copy = self._folder.store, self._gateway.services.settings.current.stream.backend == "redis"
        if old is None and store.exists() and soundness.is_sound(store):
            return Salvaged("nothing")
        result = salvage(self._folder, old.db if old else None, head=old.head if old else 0, is_copy=is_copy)
        return result._replace(lost="nothing") if is_copy else result

    def _tell_of_recovery(self, damage: str, result: Salvaged) -> None:
        match result.lost:
            case "nothing":
                outcome = "Nothing that was stored is lost."
            case "history":
                outcome = "Some history is lost, but nothing that was under way."
            case "state":
                outcome = (
                    "It has begun a new one: history, mutes and acknowledgements are lost, and so may be messages that "
                    f"were held or unsent. It could read {plural(result.resent, 'unfinished message')}, to send again."
                )
        kept = f" The damaged file is kept as {result.set_aside}" if result.set_aside else ""
        text = f"On {HOST}, {self._now()}, the store could not be used: {damage}. {outcome}{kept}"
        log.warning("%s", text)
        self._direct.mended("store", f"hushgate has recovered from a fault in its store\n{text}", must_tell=True)
