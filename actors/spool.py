"""Takes in what `hushgate send` left while the gateway was down or refusing."""

import shutil
import time
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec
from msgspec.structs import replace

from actors.runtime.actor import log
from actors.runtime.arrivals import Arrivals
from actors.runtime.worker import Worker
from protocols.events import HOST, Draft, Origin, new_flow_id
from protocols.files import File
from protocols.inbound import AskWithdrawal
from protocols.intake import BadInput, Submission, read_request
from protocols.messages import Severity
from protocols.record import moment
from protocols.reports import Problem
from stream.reports.queries import outcome_of_flow
from stream.store import Commit, Refused
from stream.views.files import is_repeat

_POLL_SECONDS = 2.0
_FILES_PER_BATCH = 128
_ABANDONED_SECONDS = 3600


class Spool(Worker):
    _rejected = 0

    def work(self) -> float:
        spool = self.services.folder.spool
        files = sorted(spool.glob("*.json"))
        for start in range(0, len(files), _FILES_PER_BATCH):
            if not self.stopping:
                self._take(files[start : start + _FILES_PER_BATCH])
        for file in spool.glob("*.withdrawal"):
            self._withdraw(file)
        for beside in spool.glob("*.files"):
            # Its sender was killed before it wrote the message.
            if not any(beside.with_suffix(ending).exists() for ending in (".json", ".rejected")) and (
                time.time() - beside.stat().st_mtime > _ABANDONED_SECONDS
            ):
                shutil.rmtree(beside, ignore_errors=True)
        self._rejected = len(list(spool.glob("*.rejected")))
        return _POLL_SECONDS

    def _take(self, files: list[Path]) -> None:
        with ExitStack() as pinned:
            commits = {file: commit for file in files if (commit := self._read(file, pinned))}
            outcomes = self.commit(list(commits.values()))
        # A crash before this reads the files again, and their ids make that harmless.
        for file, outcome in zip(commits, outcomes, strict=True):
            if not isinstance(outcome, Refused):
                file.unlink()
                shutil.rmtree(file.with_suffix(".files"), ignore_errors=True)

    def _withdraw(self, file: Path) -> None:
        """`hushgate ask` was interrupted. The file's name is its question's flow."""
        if source := outcome_of_flow(self.views, file.stem)[0]:
            self.append([Draft(source, file.stem, AskWithdrawal())])
        file.unlink()

    def _read(self, file: Path, pinned: ExitStack) -> Commit | None:
        try:
            request = read_request(file.read_bytes())
            listed = file.with_suffix(".files") / "names"
            names = msgspec.json.decode(listed.read_bytes(), type=list[str]) if listed.exists() else []
        except (BadInput, OSError, msgspec.DecodeError) as error:
            log.error("cannot take %s from the spool: %s", file.name, error)
            file.rename(file.with_suffix(".rejected"))
            return None
        submissions = [request] if isinstance(request, Submission) else request
        # What is not admitted stays here until there is room.
        severities = (self.settings.severity_of(source, message.severity) for source, message in submissions)
        if self.services.journal.only_criticals(can_wait=True) and Severity.CRITICAL not in severities:
            return None
        if names and isinstance(request, Submission) and not is_repeat(self.views, request.source, request.message.id):
            files = self._keep(listed.parent, names, pinned)
            submissions = [request._replace(message=replace(request.message, files=files))]
        origin = Origin("spool", "owner", HOST, queued_at=moment(file.stat().st_mtime))
        return Commit(
            [Draft(source, new_flow_id(), message) for source, message in submissions], origin, self.generation
        )

    def _keep(self, folder: Path, names: list[str], pinned: ExitStack) -> tuple[File, ...]:
        arrivals = pinned.enter_context(closing(Arrivals(self.services)))
        for number, name in enumerate(names):
            incoming = arrivals.begin(name)
            try:
                incoming.write((folder / str(number)).read_bytes())
            except OSError:
                incoming.lost = "there was no room for it while the gateway was down"
        return arrivals.keep()

    def problems(self) -> list[Problem]:
        what = f"{self._rejected} unreadable *.rejected file(s) in {self.services.folder.spool}"
        return [Problem(what)] if self._rejected else []
