"""Mirrors the heartbeat to Redis for others to watch. Nothing is read back, so Redis can change nothing."""

import math
from contextlib import closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from actors.runtime.actor import log
from actors.runtime.lease import HEARTBEAT
from actors.runtime.worker import Worker
from config.settings import Heartbeat
from protocols.reports import Problem

if TYPE_CHECKING:
    from redis import Redis

_RETRY_SECONDS = 5


class HeartbeatMirror(Worker):
    topic = HEARTBEAT
    _trouble: str | None = None

    @cached_property
    def _redis(self) -> Redis:
        from redis import Redis, RedisError

        assert self.settings.redis.url
        client = Redis.from_url(self.settings.redis.url.reveal(), socket_timeout=1, socket_connect_timeout=1)
        self.resources.enter_context(closing(client))

        @self.resources.callback
        def remove_key() -> None:
            with suppress(RedisError):
                if not self.services.deposed:  # Otherwise the key is the new lease holder's.
                    client.delete(self.settings.heartbeat.key)

        return client

    @property
    def _key_is_ours(self) -> bool:
        """Beside another gateway the usual key is that one's: setting it would hide its death, deleting it fake one."""
        mode = self.settings.bridge.mode
        return mode in ("off", "own") or (mode != "observe" and self.settings.heartbeat.key != Heartbeat().key)

    def work(self) -> float | None:
        if not self._key_is_ours:
            return None
        from redis import RedisError

        redis, key = self._redis, self.settings.heartbeat.key
        try:
            if remaining := self.services.lease.remaining():
                redis.set(key, self.clock.now().isoformat(), px=math.ceil(remaining * 1000))
            else:
                redis.delete(key)
        except RedisError as error:
            if self._trouble is None:
                log.warning("cannot mirror the heartbeat to Redis: %s", error)
            self._trouble = str(error)
            return _RETRY_SECONDS
        self._trouble = None
        return remaining or None

    def describe(self) -> dict[str, Any]:
        return {"remainingSeconds": round(self.services.lease.remaining(), 1)}

    def problems(self) -> list[Problem]:
        return [Problem(f"cannot mirror the heartbeat to Redis: {self._trouble}")] if self._trouble else []
