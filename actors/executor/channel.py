"""One platform as its sender calls it. Sending and editing share its pace, its health and its log of attempts."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from actors.executor.attempts import Append, AttemptLog
from actors.executor.building import Builder
from actors.executor.pacing import Link, Pacer
from actors.runtime.actor import log
from actors.runtime.clock import Clock
from config.settings import LiveSettings
from platforms.base import Platform, PlatformError
from protocols.aggregates import Aggregate
from protocols.deliveries import Delivery, DeliveryFailed
from stream.views.reader import Views


class SdkError(PlatformError):
    """An exception that the adapter did not foresee. The message is taken to be at fault, and may have arrived."""


class Channel:
    def __init__(
        self, name: str, platform: Platform, views: Views, append: Append, settings: LiveSettings, clock: Clock
    ) -> None:
        self.name, self.platform, self.views, self.settings, self.clock = name, platform, views, settings, clock
        self.chat = settings.current.platforms.chat_of(name)
        self.link = Link()
        self.pacer = Pacer(platform.limits, clock.monotonic())
        self.attempts = AttemptLog(append)
        self.builder = Builder(name, views, self.attempts, settings, clock.now())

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
