"""Runs the owner's tasks as subprocesses. The task goes in on standard input, and no shell ever sees it."""

import asyncio
import os
import signal
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

from actors.kit.actor import Birth
from actors.kit.jobs import JobRunner
from actors.kit.services import Services
from config import settings
from protocols.events import KINDS, Draft
from protocols.inbound import JobFinished, JobTried, Reply, WorkRequested
from protocols.intake import MAX_TEXT_BYTES
from stream.views import Job

MAX_RUNNING = 4
_ERROR_CHARACTERS = 1500


class _Result(NamedTuple):
    output: str
    error: str | None = None


class Workers(JobRunner[_Result]):
    topic = KINDS[WorkRequested]

    def __init__(self, birth: Birth, services: Services) -> None:
        super().__init__(birth, services)
        self._deadlines: dict[int, float] = {}

    def work(self) -> float | None:
        now = self.clock.monotonic()
        self._deadlines = {id_: at for id_, at in self._deadlines.items() if id_ in self.running}
        for id_, at in self._deadlines.items():
            if at <= now:
                self.running[id_][1].cancel()
        self.record_ended()
        for job in self.views.jobs(WorkRequested, 2 * MAX_RUNNING):
            if job.event.sequence not in self.running and len(self.running) < MAX_RUNNING:
                self._start(job, now)
        return min((at - now for id_, at in self._deadlines.items() if id_ in self.running), default=None)

    def _start(self, job: Job, now: float) -> None:
        event = job.event
        worker = self.settings.workers.get(event.payload.worker)
        if job.tries or worker is None:
            # A task may have done half its work, so only the owner can say whether to run it again.
            why = "it was cut short by a restart, and was not run again" if job.tries else "it is no longer configured"
            self.append(self._finished(job, _Result("", why)))
            self.wake()
            return
        self.append([Draft(event.source, event.flow_id, JobTried(event.sequence))])
        self._deadlines[event.sequence] = now + worker.timeout_s
        self.begin(job, _run(worker, event.payload.task, self._environment()))

    def _environment(self) -> dict[str, str]:
        """Ours, less the gateway's secrets. The model's key stays, since a coding agent may share it."""
        key = self.settings.agent.api_key
        secrets = set(self.settings.secrets()) - {key.reveal() if key else None}
        return {name: value for name, value in os.environ.items() if value.strip() not in secrets}

    def outcome(self, job: Job, result: Future[_Result]) -> list[Draft[Any]]:
        return self._finished(job, _Result("", "it ran out of time") if result.cancelled() else result.result())

    def _finished(self, job: Job, result: _Result) -> list[Draft[Any]]:
        event, request = job.event, job.event.payload
        title = f"{request.worker} failed: {result.error}" if result.error else f"{request.worker} finished"
        reply = Reply(
            result.output.strip() or "(no output)", title=title, platform=request.platform, in_conversation=True
        )
        return [Draft(event.source, event.flow_id, each) for each in (JobFinished(event.sequence, result.error), reply)]


async def _run(worker: settings.Worker, task: str, environment: dict[str, str]) -> _Result:
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            *worker.command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, start_new_session=True
        )
    except (OSError, ValueError) as error:
        return _Result("", f"it could not be started ({getattr(error, 'strerror', None) or error})")
    assert process.stdin and process.stdout and process.stderr
    try:
        process.stdin.write(task.encode())
        process.stdin.close()
        output, errors = await asyncio.gather(_end_of(process.stdout), _end_of(process.stderr))
        status = await process.wait()
    finally:
        # Its whole group, so that nothing that it started outlives it.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
    return _Result(f"{output}\n{errors[-_ERROR_CHARACTERS:]}", f"exit status {status}") if status else _Result(output)


async def _end_of(stream: asyncio.StreamReader) -> str:
    """Reads it all, so that the program never blocks, and keeps as much as a message holds."""
    kept, cut = b"", False
    while chunk := await stream.read(1 << 16):
        cut = cut or len(kept) + len(chunk) > MAX_TEXT_BYTES
        kept = (kept + chunk)[-MAX_TEXT_BYTES:]
    return f"(only the last {MAX_TEXT_BYTES >> 10} KiB)\n" * cut + kept.decode(errors="replace")
