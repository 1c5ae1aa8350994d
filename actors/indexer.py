"""Keeps the search index up with the log, in the gateway's quiet moments."""

import sqlite3
from contextlib import closing
from typing import Any

from actors.runtime.worker import Worker
from stream.reports import search

_LOOK_SECONDS = 10
_SWEEP_SECONDS = 3600
_FLOOD = 500
"""Events a second. With more, the processor is better spent on them."""


class Indexer(Worker):
    _last_look: tuple[int, float] | None = None
    _unread = 0
    _sweep_at = 0.0

    def work(self) -> float:
        head, now, last = self.views.head(), self.clock.monotonic(), self._last_look
        self._last_look = head, now
        calm = last is not None and head - last[0] <= _FLOOD * max(now - last[1], 0.1)
        # A search reads the last step itself, so a small store needs no index until then.
        needed = head > search.STEP or self.services.folder.store.with_name(search.FILE).exists()
        if not needed or self.services.journal.disk_full:
            return _LOOK_SECONDS
        try:
            with closing(search.Index(self.services.folder.store)) as index:
                if now >= self._sweep_at:
                    index.forget_what_is_gone()
                    self._sweep_at = now + _SWEEP_SECONDS
                self._unread = index.unread()
                if not calm or self._unread <= search.STEP // 4:
                    return _LOOK_SECONDS
                index.read_on()
                return 0
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                search.discard(self.services.folder.store)
            raise

    def describe(self) -> dict[str, Any]:
        return {"unread": self._unread}
