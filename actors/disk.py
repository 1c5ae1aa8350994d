"""Keeps a reserve file for the journal to release when the disk fills, and tells the owner how things stand."""

import errno
import os
import shutil
from typing import Any

from actors.runtime.services import DISK
from actors.runtime.worker import Worker
from config.state.folder import low_water_mark, write_durably
from protocols.events import HOST
from protocols.messages import Severity
from protocols.reports import Problem

ANOMALY = "disk-space"
_MIB = 1024 * 1024
_RESERVE_BYTES = 16 * _MIB


class DiskWatch(Worker):
    topic = DISK
    _free = 0
    _problem: Problem | None = None

    def work(self) -> float:
        folder, journal = self.services.folder, self.services.journal
        total, _, self._free = shutil.disk_usage(folder.path)
        size = min(_RESERVE_BYTES, total // 8)
        # Twice its size, or making the reserve would fill the disk again.
        if not folder.reserve.exists() and self._free >= 2 * size:
            try:
                # Random, so that a compressing file system really sets the space aside.
                write_durably(folder.reserve, os.urandom(size))
            except OSError as error:
                # A quota refuses writes while the disk still shows room.
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
        journal.disk_full = not folder.reserve.exists()
        low = self._free < low_water_mark(total)

        where = f"the disk that holds {folder.path} on {HOST}"
        if journal.disk_full:
            text, severity = f"{where} is full: only criticals are accepted", Severity.CRITICAL
        elif low:
            text, severity = f"{where} is nearly full: {self._free // _MIB} MiB left", Severity.HIGH
        else:
            text, severity = f"{where} has room again", None
        self._problem = Problem(text, serious=journal.disk_full) if severity else None
        self.report(ANOMALY, text, severity)
        return 2 if journal.disk_full else 30

    def describe(self) -> dict[str, Any]:
        return {"freeMiB": self._free // _MIB}

    def problems(self) -> list[Problem]:
        return [self._problem] if self._problem else []
