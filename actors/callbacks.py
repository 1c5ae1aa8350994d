"""Posts each answer, signed, to its source's callback URL: at least once, and in order for each source."""

import hashlib
import hmac
from concurrent.futures import Future
from datetime import timedelta
from typing import Any

import aiohttp
import msgspec

from actors.kit.backoff import backoff
from actors.kit.jobs import JobRunner
from protocols.events import KINDS, Draft, Event, new_flow_id
from protocols.inbound import CallbackRequested, JobFinished, JobTried
from protocols.messages import Message
from protocols.record import GATEWAY
from stream.views import Job

_GIVE_UP_AFTER = timedelta(days=1)
_MAX_SOURCES = 256
_TIMEOUT_SECONDS = 10


class Callbacks(JobRunner[str | None]):
    topic = KINDS[CallbackRequested]

    def work(self) -> float | None:
        self.record_ended()
        waits = []
        for job in self.views.jobs(CallbackRequested, _MAX_SOURCES, first_of_each_source=True):
            if (wait := (job.not_before - self.clock.now()).total_seconds()) > 0:
                waits.append(wait)
            elif job.event.sequence not in self.running:
                self.begin(job, self._post(job.event))
        return min(waits, default=None)

    async def _post(self, event: Event[CallbackRequested]) -> str | None:
        """Returns what went wrong, in words that hold no part of the URL."""
        source, request = self.settings.sources.get(event.source), event.payload
        if source is None or source.callback_url is None or source.callback_secret is None:
            return "its source no longer has a callback URL"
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
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TIMEOUT_SECONDS)) as session,
                session.post(str(source.callback_url), data=body, headers=headers, allow_redirects=False) as response,
            ):
                return None if 200 <= response.status < 300 else f"it answered {response.status}"
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            return f"it did not answer ({type(error).__name__})"

    def outcome(self, job: Job, result: Future[str | None]) -> list[Draft[Any]]:
        event, error, now = job.event, result.result(), self.clock.now()
        if error and now - event.recorded_at < _GIVE_UP_AFTER:
            retry_at = now + timedelta(seconds=backoff(job.tries + 1, 1, 600))
            return [Draft(event.source, event.flow_id, JobTried(event.sequence, error, retry_at))]
        drafts: list[Draft[Any]] = [Draft(event.source, event.flow_id, JobFinished(event.sequence, error))]
        if error:
            text = f"Your answer did not reach {event.source}: for a day, {error}. It can still fetch it."
            drafts.append(Draft(GATEWAY, new_flow_id(), Message(text, id=f"callback-{event.source}-{now.date()}")))
        return drafts
