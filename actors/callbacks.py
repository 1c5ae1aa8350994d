"""Posts each answer, signed, to its source's callback URL: at least once, and in order unless one keeps failing."""

import hashlib
import hmac
from concurrent.futures import Future
from datetime import timedelta

import msgspec

from actors.runtime.backoff import backoff
from actors.runtime.http_call import Failure, call
from actors.runtime.jobs import JobRunner
from config.calendar import local_day
from policy.notices import once_a_day
from protocols.events import KINDS, Draft, Event
from protocols.inbound import CallbackRequested, JobFinished, JobTried
from protocols.reports import Problem
from stream.views.jobs import Job, next_callbacks

_GIVE_UP_AFTER = timedelta(days=1)
_GIVE_UP_IF_REFUSED_AFTER = timedelta(minutes=15)
_TRIES_IN_LINE = 5
"""About half a minute. Then it steps aside for its source's later ones, and `status` shows it."""
_MAX_RUNNING = 256
_NO_URL = Failure("it no longer has a callback URL")


class Callbacks(JobRunner[Failure | None]):
    topic = KINDS[CallbackRequested]
    _failing: tuple[str, ...] = ()

    def work(self) -> float | None:
        self.record_ended()
        waits, jobs = [], next_callbacks(self.views, _TRIES_IN_LINE, _MAX_RUNNING)
        self._failing = tuple(job.event.source for job in jobs if job.tries >= _TRIES_IN_LINE)
        for job in jobs:
            if (wait := (job.not_before - self.clock.now()).total_seconds()) > 0:
                waits.append(wait)
            elif job.event.sequence not in self.running:
                self.begin(job, self._post(job.event))
        return min(waits, default=None)

    async def _post(self, event: Event[CallbackRequested]) -> Failure | None:
        source, request = self.settings.sources.get(event.source), event.payload
        if source is None or source.callback_url is None or source.callback_secret is None:
            return _NO_URL
        about = {
            "flowId": event.flow_id,
            "source": event.source,
            "id": request.message_id,
            "anomalyId": request.anomaly_id,
        }
        body = msgspec.json.encode({"callbackId": event.sequence, **about, **msgspec.to_builtins(request.answer)})
        timestamp = str(int(self.clock.now().timestamp()))
        signature = hmac.new(source.callback_secret.reveal().encode(), f"{timestamp}.".encode() + body, hashlib.sha256)
        headers = {
            "Content-Type": "application/json",
            "X-Hushgate-Timestamp": timestamp,
            "X-Hushgate-Signature": f"sha256={signature.hexdigest()}",
        }
        return await call("POST", str(source.callback_url), body, headers)

    def outcome(self, job: Job, result: Future[Failure | None]) -> list[Draft]:
        event, failure, now = job.event, result.result(), self.clock.now()
        if failure is None:
            return [Draft(event.source, event.flow_id, JobFinished(event.sequence))]
        patience = _GIVE_UP_IF_REFUSED_AFTER if failure.refused else _GIVE_UP_AFTER
        if failure is not _NO_URL and now - event.recorded_at < patience:
            retry_at = now + timedelta(seconds=backoff(job.tries + 1, 1, 600))
            return [Draft(event.source, event.flow_id, JobTried(event.sequence, failure.why, retry_at))]
        text = f"Your answer did not reach {event.source}: {failure.why}. The page's history shows each try."
        return [
            Draft(event.source, event.flow_id, JobFinished(event.sequence, failure.why)),
            once_a_day(f"callback-{event.source}", local_day(self.settings, now), text),
        ]

    def problems(self) -> list[Problem]:
        return [Problem(f"callbacks to {source} are failing, and will be tried again") for source in self._failing]
