"""The base of the bridge's actors, which need a server. They log an outage once, and once more when it ends."""

from abc import abstractmethod
from contextlib import ExitStack
from typing import ClassVar

from redis import Redis, RedisError

from actors.runtime.actor import StartContext, log
from actors.runtime.backoff import backoff
from actors.runtime.services import Services
from actors.runtime.worker import Worker
from protocols.reports import Problem
from protocols.text import one_line

POLL_SECONDS = 0.25
TIMEOUT_SECONDS = 5
_STEADY_SECONDS = 60
"""A link that fails again sooner than this is still in the same outage."""


class LinkError(Exception):
    """A server failed. The text holds no secret, so it may be logged."""


class Linked(Worker):
    task: ClassVar[str]
    """Ends the sentence "the bridge cannot …"."""

    def __init__(self, context: StartContext, services: Services) -> None:
        super().__init__(context, services)
        self.config = self.settings.bridge
        self.connection = self.resources.enter_context(ExitStack())
        """Holds all that is closed before a new attempt."""
        self.trouble: str | None = None
        self.failing_since = 0.0
        self._redis: Redis | None = None
        self._failures = 0
        self._retry_at = 0.0

    @abstractmethod
    def exchange(self) -> float | None:
        """Like `work`, but it may raise RedisError or LinkError."""

    @property
    def redis(self) -> Redis:
        if self._redis is None:
            assert self.settings.redis.url
            # With no retries of the library's own: a write that is sent twice may be applied twice.
            self._redis = self.connection.enter_context(
                Redis.from_url(
                    self.settings.redis.url.reveal(),
                    socket_timeout=TIMEOUT_SECONDS,
                    socket_connect_timeout=TIMEOUT_SECONDS,
                    retry=None,
                    protocol=2,
                )
            )
            self.connection.callback(setattr, self, "_redis", None)
        return self._redis

    def work(self) -> float | None:
        if (pause := self._retry_at - self.clock.monotonic()) > 0:
            return pause
        try:
            wait = self.exchange()
        except (RedisError, LinkError) as error:
            return self._failed(error)
        self.trouble = None
        if self._failures and self.clock.monotonic() - self._retry_at >= _STEADY_SECONDS:
            log.info("the bridge can %s again", self.task)
            self._failures = 0
        return wait

    def _failed(self, error: Exception) -> float:
        self.connection.close()
        if self.trouble is None:
            self.failing_since = self.clock.monotonic()
        self.trouble = f"the bridge cannot {self.task}: {one_line(str(error), 300)}"
        if not self._failures:
            log.warning("%s; it will keep trying", self.trouble)
        self._failures += 1
        pause = backoff(self._failures, 0.25, 10)
        self._retry_at = self.clock.monotonic() + pause
        return pause

    def problems(self) -> list[Problem]:
        return [Problem(self.trouble)] if self.trouble else []
