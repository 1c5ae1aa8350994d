"""Works through one platform's queue, a call at a time. All that it must not forget is in the stream.

Each step takes the message whose turn it is (stream/views/queue.py) and sends a part of it (sending.py). With none
waiting, it brings a sent one up to date (editing.py), or uploads a file (uploading.py). When the platform stays down,
its queue moves to the next.
"""

from datetime import datetime

from actors.executor import catch_up
from actors.executor.attempts import about
from actors.executor.building import SetAside
from actors.executor.channel import Channel
from actors.executor.editing import Editor
from actors.executor.sending import Sending
from actors.executor.uploading import Uploader
from platforms.base import PlatformError
from protocols.aggregates import GAP_SECONDS
from protocols.deliveries import Delivery

_MOVED_AT_ONCE = 10_000
_SETTLE_SECONDS = 2.0
"""After a gap, overdue timers and the spool get this long to join the catch-up."""


class Deliverer:
    def __init__(self, channel: Channel, down: set[str]) -> None:
        """`down` is shared by all deliverers: the platforms that have been given up on for now."""
        self._channel, self._down, self._uploader = channel, down, Uploader(channel)
        self._name, self._views, self._clock = channel.name, channel.views, channel.clock
        self._sending, self._editor, self._attempts = Sending(channel, down), Editor(channel), channel.attempts
        self.link = channel.link
        self.explained = False
        """A moved message has told the owner of the present trouble."""
        self.behind = False
        """The platform works, but its queue is over five minutes long."""
        self._settled_at: float | None = None
        self._busy_since: float | None = None

    def step(self) -> float | None:
        """Makes one call at most. Returns the seconds until the next, or None if there is nothing to do."""
        self._attempts.record()
        self._fail_over()
        if (pause := self.link.paused_until - self._clock.monotonic()) > 0:
            return pause
        if not self.link.connected:
            self._connect()
            return 0
        now, suspects = self._clock.now(), self._sending.suspects
        queued = self._views.queued(self._name, now, suspects.lookahead)
        self._note_backlog(busy=bool(queued))
        try:
            return self._deliver(self._attempts.as_it_stands(suspects.pick(queued)), now) if queued else self._idle(now)
        except SetAside:
            return 0

    def _idle(self, now: datetime) -> float | None:
        self._settled_at = None
        waits = [(retry - now).total_seconds()] if (retry := self._views.next_retry(self._name)) else []
        if not waits:
            self.link.idle()
        waits += [self.link.shunned_until - self._clock.monotonic()] if self._name in self._down else []
        if (wait := self._editor.step(now)) is not None:
            waits.append(wait)
        # Not straight after an edit: the queue is looked at first.
        if (wait is None or wait > 0) and (wait := self._uploader.step()) is not None:
            waits.append(wait)
        return min(waits, default=None)

    def _note_backlog(self, *, busy: bool) -> None:
        """By the queue's length, or by how long it has not been empty, since a platform may answer slowly."""
        monotonic, rate = self._clock.monotonic(), self._channel.platform.limits.per_second
        if not busy or self._busy_since is None or self.link.error:
            self._busy_since = monotonic if busy else None
        too_long = busy and rate is not None and self._views.more_queued_than(int(GAP_SECONDS * rate), self._name)
        self.behind = too_long or (self._busy_since is not None and monotonic - self._busy_since > GAP_SECONDS)

    def _fail_over(self) -> None:
        link, monotonic = self.link, self._clock.monotonic()
        # While it answers at all, a new message gets one try.
        giving_up = link.given_up(monotonic) and (not link.connected or monotonic < link.paused_until)
        (self._down.add if giving_up or monotonic < link.shunned_until else self._down.discard)(self._name)
        self.explained &= not link.proven
        # This platform and the console are always configured, so with two there is nowhere to move to.
        if not giving_up or len(self._channel.settings.current.platforms.configured) <= 2:
            return
        queued = self._views.queued(self._name, self._clock.now(), _MOVED_AT_ONCE)
        if moves := list(filter(None, (self._sending.moved(delivery, str(link.error)) for delivery in queued))):
            self._attempts.close_attempt()
            self._attempts.record(*moves)
            self.explained = True

    def _connect(self) -> None:
        channel = self._channel
        try:
            channel.platform.connect()
        except PlatformError as error:
            channel.pause(error, connecting=True)
            queued = self._views.queued(self._name, self._clock.now(), 1000)
            self._attempts.record(
                *(
                    about(channel.aggregate(each), channel.failure(each, error, in_doubt=each.in_doubt))
                    for each in queued
                    if each.error is None
                )
            )
        else:
            self.link.connected = True

    def _deliver(self, delivery: Delivery, now: datetime) -> float:
        monotonic = self._clock.monotonic()
        if wait := self._channel.pacer.wait(monotonic, keep=0 if delivery.critical else 1):
            return wait
        if catch_up.is_late(delivery, now):
            self._settled_at = self._settled_at or monotonic + _SETTLE_SECONDS
            if monotonic < self._settled_at:
                return self._settled_at - monotonic
            if merged := catch_up.merge(self._views, delivery, now):
                if not self._attempts.close_attempt():  # If that wrote a failure, the merge is out of date.
                    self._channel.append([merged])
                return 0
        self._sending.send_next_part(delivery, now)
        return 0
