"""One platform as its sender calls it. Sending and editing share its pace, its health and its log of attempts."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from datetime import datetime, timedelta

from msgspec.structs import replace

from actors.executor.attaching import Attacher
from actors.executor.attempts import Append, AttemptLog
from actors.executor.building import Builder
from actors.executor.pacing import Link, Pacer
from actors.runtime.actor import log
from actors.runtime.clock import Clock
from config.settings import LiveSettings
from platforms.base import UPLOAD_SECONDS, GaveWay, Platform, PlatformError
from policy.wording.contents import Contents
from policy.wording.pages import GATHERED_ROOM
from protocols.aggregates import Aggregate
from protocols.deliveries import Delivery, DeliveryFailed, Page
from protocols.text import utf16_length
from stream.files import FileStore
from stream.views.reader import Views

_GRACE_SECONDS = 1
"""Most uploads are over by then, and one that is broken off may arrive twice."""
_CRITICAL_SECONDS = 10
_LOOK_SECONDS = 0.05


class SdkError(PlatformError):
    """An exception that the adapter did not foresee. The message is taken to be at fault, and may have arrived."""


class Channel:
    def __init__(
        self,
        name: str,
        platform: Platform,
        views: Views,
        append: Append,
        settings: LiveSettings,
        clock: Clock,
        files: FileStore | None = None,
    ) -> None:
        self.name, self.platform, self.views, self.settings, self.clock = name, platform, views, settings, clock
        self.chat = settings.current.platforms.chat_of(name)
        self.append, self.link = append, Link()
        self.pacer = Pacer(platform.limits, clock.monotonic())
        self.attempts = AttemptLog(append)
        self.attacher = Attacher(name, platform.limits, files, settings)
        self.builder = Builder(name, views, self.attempts, settings, clock.now())

    def page(self, delivery: Delivery, contents: Contents, room: int, now: datetime) -> Page:
        """With a last line about its files, if it has any."""
        files = self.attacher.of(delivery, contents).line
        if files and len(contents.items) > 1 and contents.digest is None:
            room = min(room, GATHERED_ROOM)
        page = self.builder.page(delivery, contents, room - utf16_length(files), now)
        return replace(page, body=f"{page.body}\n{files}".lstrip("\n")) if files else page

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Surrounds each send or edit. Raises only PlatformError."""
        try:
            yield
        except PlatformError:
            raise
        except Exception as error:
            log.exception("the library for %s failed", self.name)
            # Not the exception's words, which may hold a token.
            raise SdkError("rejected", f"the library for {self.name} failed ({type(error).__name__})") from None
        finally:
            self.pacer.spend(self.clock.monotonic())
        self.link.worked()

    def giving_way[T](self, upload: Callable[[], T], delivery: Delivery) -> T:
        """Makes the call while it watches the queue. Raises GaveWay if it had to break it off."""
        with_text = delivery.state == "queued"
        # In real time, which is what an upload takes.
        deadline = time.monotonic() + (_CRITICAL_SECONDS if with_text and delivery.critical else 2 * UPLOAD_SECONDS)
        with ThreadPoolExecutor(1, f"{self.name}-upload") as thread:
            call, broken_off = thread.submit(upload), False
            wait([call], _GRACE_SECONDS)
            while not call.done():
                queued = (each for each in self.views.queued(self.name, self.clock.now(), 2) if each.id != delivery.id)
                urgent = any(each.critical or (each.high and not with_text) for each in queued)
                if broken_off := broken_off or urgent or time.monotonic() > deadline:
                    self.platform.interrupt()
                wait([call], _LOOK_SECONDS)
        if broken_off and call.exception():
            raise GaveWay("unknown", "its upload was broken off, so that no urgent message waits for it")
        return call.result()

    def pause(self, error: PlatformError, *, connecting: bool = False) -> None:
        if error.fault != "throttled" and (self.link.error is None or self.link.error.fault != error.fault):
            log.warning("cannot deliver to %s, and will keep trying: %s", self.name, error)
        self.link.failed(error, self.clock.monotonic(), connecting=connecting)

    def failure(
        self, delivery: Delivery, error: PlatformError, wait: float | None = None, *, in_doubt: bool = False
    ) -> DeliveryFailed:
        retry_at = None if wait is None else self.clock.now() + timedelta(seconds=wait)
        return DeliveryFailed(delivery.id, self.name, error.fault, str(error), retry_at, in_doubt)

    def holds(self, delivery: Delivery) -> bool:
        """Whether its message ids mean anything in the present chat."""
        return delivery.rendering is None or delivery.rendering.chat == self.chat

    def aggregate(self, delivery: Delivery) -> Aggregate:
        aggregate = self.views.aggregate(delivery.aggregate)
        assert aggregate is not None, "a delivery is appended with its aggregate"
        return aggregate
