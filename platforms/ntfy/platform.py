"""Sending to ntfy is keeping the message where the apps fetch it, and waking an iPhone if the owner wants that."""

import asyncio
import hashlib

from actors.runtime import http_call
from platforms.base import Envelope, Host, Limits
from platforms.hosted import CRITICAL, HostedPlatform, priority_of, using_store
from platforms.phone_store import Kept
from protocols.deliveries import Part
from protocols.files import MAX_FILE_BYTES

_WAKE_SECONDS = 5
_WAKE_PAUSE_SECONDS = 30
"""After a failure, only criticals try again this soon, so that a dead server does not slow the queue."""


class Ntfy(HostedPlatform):
    name = "ntfy"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        config = host.settings.current.platforms.ntfy
        assert config is not None
        self._config, self._wake_paused_until = config, 0.0
        # Android drops notifications that come faster. The iPhone app cannot replace one.
        self.limits = Limits(
            text=4000, per_second=4, burst=10, upload_bytes=MAX_FILE_BYTES, edits=not config.wake_iphone
        )

    @using_store()
    def send(self, part: Part, envelope: Envelope) -> str:
        message = self.store.keep(self.name, envelope.key, part, priority_of(envelope), awaited=True)
        if message.part != part:  # An earlier attempt was kept, and things have moved on.
            self._keep_edit(message.id, part)
        if self._config.wake_iphone:
            self._wake_iphone(message)
        return message.id

    @using_store()
    def edit(self, message_id: str, part: Part) -> None:
        self._keep_edit(message_id, part)

    def _wake_iphone(self, message: Kept) -> None:
        """The server learns only a hash of our address, and the id, which the phone then fetches from us."""
        if self.clock.monotonic() < self._wake_paused_until and message.priority < CRITICAL:
            return
        topic = hashlib.sha256(f"{self.settings.current.public_url}/{self._config.topic}".encode()).hexdigest()
        call = http_call.call("POST", f"{self._config.wake_url}/{topic}", b"", {"X-Poll-ID": message.id})
        try:
            failure = self._run(lambda: asyncio.wait_for(call, _WAKE_SECONDS))
        except TimeoutError:
            failure = http_call.Failure("it did not answer")
        self._wake_paused_until = self.clock.monotonic() + _WAKE_PAUSE_SECONDS if failure else 0
        self.destinations = {"wake-up": failure and f"Cannot wake an iPhone by {self._config.wake_url}: {failure.why}"}
