"""Runs the owner's tasks as subprocesses. The task goes in on standard input, and no shell ever sees it."""

import asyncio
import os
from collections.abc import Mapping
from concurrent.futures import Future
from datetime import timedelta
from typing import NamedTuple

from actors.runtime import program
from actors.runtime.jobs import JobRunner
from actors.runtime.loop import call_on
from config import settings
from config.state.source_tokens import SourceTokens
from protocols.events import KINDS, Draft
from protocols.inbound import JobFinished, JobTried, Reply, WorkRequested
from protocols.text import span
from stream.views.jobs import Job, oldest_jobs

MAX_RUNNING = 4
_ERROR_CHARACTERS = 1500
_SHORTEST_SECRET_PART = 8
"""Anything shorter would match by chance."""
_ALWAYS_KEPT = ("HOME", "PATH", "USER", "LOGNAME", "TMPDIR")
"""Programs need them, and a secret URL may well hold a user's name or a folder."""


class _Result(NamedTuple):
    output: str
    error: str | None = None


class Workers(JobRunner[_Result]):
    topic = KINDS[WorkRequested]

    def work(self) -> None:
        self.record_ended()
        for job in oldest_jobs(self.views, WorkRequested, 2 * MAX_RUNNING):
            if job.event.sequence not in self.running and len(self.running) < MAX_RUNNING:
                self._start(job)

    def _start(self, job: Job) -> None:
        event = job.event
        worker = self.settings.workers.get(event.payload.worker)
        if job.tries or worker is None:
            # A task may have done half its work, so only the owner can say whether to run it again.
            why = "it was cut short by a restart, and was not run again" if job.tries else "it is no longer configured"
            self.append(_finished(job, _Result("", why)))
            self.wake()
            return
        self.append([Draft(event.source, event.flow_id, JobTried(event.sequence))])
        folder = self.services.folder
        secrets = [*self.settings.secrets(), folder.token(), *SourceTokens(folder.path).current().values()]
        self.begin(job, self._run(worker, event.payload.task, secrets))

    async def _run(self, worker: settings.WorkerCommand, task: str, secrets: list[str]) -> _Result:
        loop, late = asyncio.get_running_loop(), asyncio.Event()
        cancel_alarm = self.clock.alarm(worker.timeout_s, lambda: call_on(loop, late.set))
        environment = _without(secrets, os.environ, _ALWAYS_KEPT + worker.keep_env)
        try:
            cwd = worker.cwd and os.path.expanduser(worker.cwd)
            status, output, errors = await program.run(worker.command, task, environment, cwd, late)
        except (OSError, ValueError) as error:
            return _Result(_hidden(secrets, str(error)), "it could not be started")
        finally:
            cancel_alarm()
        output = _hidden(secrets, output)
        if status == 0:
            return _Result(output)
        if status is None:
            why = f"it was stopped at its limit of {span(timedelta(seconds=worker.timeout_s))}"
        else:
            why = f"exit status {status}" if status > 0 else f"killed by signal {-status}"
        return _Result(f"{output.rstrip()}\n{_hidden(secrets, errors)[-_ERROR_CHARACTERS:]}", why)

    def outcome(self, job: Job, result: Future[_Result]) -> list[Draft]:
        return _finished(job, result.result())


def _finished(job: Job, result: _Result) -> list[Draft]:
    event, request = job.event, job.event.payload
    title = f"{request.worker} failed: {result.error}" if result.error else f"{request.worker} finished"
    reply = Reply(result.output.strip() or "(no output)", title=title, platform=request.platform, in_conversation=True)
    return [Draft(event.source, event.flow_id, each) for each in (JobFinished(event.sequence, result.error), reply)]


def _without(secrets: list[str], environment: Mapping[str, str], kept: tuple[str, ...]) -> dict[str, str]:
    """A variable may be a secret, hold one, or be part of one, as a password is of a URL."""

    def tells(value: str, secret: str) -> bool:
        shorter, longer = sorted((value.strip(), secret), key=len)
        return shorter == longer or (len(shorter) >= _SHORTEST_SECRET_PART and shorter in longer)

    return {
        name: value
        for name, value in environment.items()
        if name in kept or not any(tells(value, secret) for secret in secrets)
    }


def _hidden(secrets: list[str], text: str) -> str:
    for secret in secrets:
        text = text.replace(secret, "(hidden)") if len(secret) >= _SHORTEST_SECRET_PART else text
    return text
