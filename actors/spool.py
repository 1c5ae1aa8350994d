"""Takes in what `hushgate send` left while the gateway was down or refusing."""

from pathlib import Path

from actors.runtime.actor import log
from actors.runtime.worker import Worker
from protocols.events import HOST, Draft, Origin, new_flow_id
from protocols.inbound import AskWithdrawal
from protocols.intake import BadInput, Submission, read_request
from protocols.messages import Severity
from protocols.record import moment
from protocols.reports import Problem
from stream.reports.queries import outcome_of_flow
from stream.store import Commit, Refused

_POLL_SECONDS = 2.0
_FILES_PER_BATCH = 128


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
        self._rejected = len(list(spool.glob("*.rejected")))
        return _POLL_SECONDS

    def _take(self, files: list[Path]) -> None:
        commits = {file: commit for file in files if (commit := self._read(file))}
        outcomes = self.commit(list(commits.values()))
        # A crash before this reads the files again, and their ids make that harmless.
        for file, outcome in zip(commits, outcomes, strict=True):
            if not isinstance(outcome, Refused):
                file.unlink()

    def _withdraw(self, file: Path) -> None:
        """`hushgate ask` was interrupted. The file's name is its question's flow."""
        if source := outcome_of_flow(self.views, file.stem)[0]:
            self.append([Draft(source, file.stem, AskWithdrawal())])
        file.unlink()

    def _read(self, file: Path) -> Commit | None:
        try:
            request = read_request(file.read_bytes())
        except (BadInput, OSError) as error:
            log.error("cannot take %s from the spool: %s", file.name, error)
            file.rename(file.with_suffix(".rejected"))
            return None
        submissions = [request] if isinstance(request, Submission) else request
        # What is not admitted stays here until there is room.
        severities = (self.settings.severity_of(source, message.severity) for source, message in submissions)
        if self.services.journal.only_criticals(can_wait=True) and Severity.CRITICAL not in severities:
            return None
        origin = Origin("spool", "owner", HOST, queued_at=moment(file.stat().st_mtime))
        return Commit(
            [Draft(source, new_flow_id(), message) for source, message in submissions], origin, self.generation
        )

    def problems(self) -> list[Problem]:
        what = f"{self._rejected} unreadable *.rejected file(s) in {self.services.folder.spool}"
        return [Problem(what)] if self._rejected else []
