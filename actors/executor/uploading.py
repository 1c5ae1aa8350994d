"""Sends the files of messages that are already out, when nothing else waits.

The text goes first and makes the sound, so a file can neither hold it up nor lose it. An upload is broken off as soon
as an urgent message is queued, and begun again afterwards. If a file cannot be sent, its message is edited to say so.
"""

from actors.executor.attempts import about
from actors.executor.channel import Channel
from actors.runtime.backoff import backoff
from platforms.base import Doubt, Envelope, GaveWay, PlatformError
from protocols.deliveries import Delivery, UploadAttempted, UploadFinished
from protocols.events import fingerprint
from stream.views.files import next_upload

_MAX_TRIES = 10


class Uploader:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._paused_until, self._failures = 0.0, 0

    def step(self) -> float | None:
        """Uploads one file at most. Returns the seconds until the next, or None if there is none."""
        channel = self._channel
        if (delivery := next_upload(channel.views, channel.name)) is None:
            return None
        monotonic = channel.clock.monotonic()
        # Only with a full allowance, so that a file never takes a ping's turn.
        wait = max(channel.pacer.wait(monotonic, keep=channel.platform.limits.burst), self._paused_until - monotonic)
        if wait <= 0 and (finished := self._upload(delivery)):
            channel.attempts.record(about(channel.aggregate(delivery), finished))
        return wait

    def _upload(self, delivery: Delivery) -> UploadFinished | None:
        channel, file, aggregate = self._channel, delivery.uploads[0], self._channel.aggregate(delivery)
        why = channel.attacher.obstacle(file)
        if delivery.upload_tries >= _MAX_TRIES:
            why = f"{channel.name} did not take it in {_MAX_TRIES} tries"
        elif not channel.holds(delivery):
            why = "the chat has changed"
        if why:
            return UploadFinished(delivery.id, channel.name, error=why)
        since = delivery.sent_at if delivery.upload_tries else None
        envelope = Envelope(
            key=fingerprint((aggregate.flow_id, delivery.id, file.digest)),
            silent=True,
            reply_to=delivery.posted[0].message_id,
            doubt=Doubt(since, (channel.clock.now() - since).total_seconds()) if since else None,
        )
        channel.attempts.close_attempt()
        channel.attempts.record(about(aggregate, UploadAttempted(delivery.id, channel.name)))
        try:
            with channel.calling():
                upload = channel.attacher.upload(file)
                message_id = channel.giving_way(lambda: channel.platform.upload(upload, envelope), delivery)
        except GaveWay:
            return None
        except PlatformError as error:
            if error.fault == "rejected":
                return UploadFinished(delivery.id, channel.name, error=f"{channel.name} refused it ({error})")
            # Only uploads wait, since text may still get through.
            self._failures += 1
            self._paused_until = channel.clock.monotonic() + (error.retry_after or backoff(self._failures, 5, 1800))
            return None
        self._failures = 0
        return UploadFinished(delivery.id, channel.name, message_id)
