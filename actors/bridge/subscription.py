"""Listens to one channel on a thread of its own, since a blocking read would hold up the actor's mailbox."""

import threading
import time
from collections import deque
from collections.abc import Callable

from redis import Redis, RedisError

from actors.bridge.linked import TIMEOUT_SECONDS

_LOOK_SECONDS = 0.2
_MAX_WAITING_BYTES = 32 * 1024 * 1024


class Inbox:
    """What was published and is not yet stored. It outlives a connection, since Redis keeps no copy."""

    def __init__(self) -> None:
        self._items: deque[bytes] = deque()
        # One for each thread, so that neither needs a lock.
        self._bytes_in = self._bytes_out = 0

    def __len__(self) -> int:
        return len(self._items)

    @property
    def full(self) -> bool:
        return self._bytes_in - self._bytes_out > _MAX_WAITING_BYTES

    def add(self, item: bytes) -> None:
        self._bytes_in += len(item) + 1
        self._items.append(item)

    def oldest(self, limit: int) -> list[bytes]:
        return [self._items[index] for index in range(min(limit, len(self._items)))]

    def drop(self, count: int) -> None:
        self._bytes_out += sum(len(self._items.popleft()) + 1 for _ in range(count))


class Subscription:
    def __init__(self, redis: Redis, channel: str, inbox: Inbox, wake: Callable[[], None]) -> None:
        self._pubsub = redis.pubsub()
        self._inbox, self._wake = inbox, wake
        self._closed = False
        self._error: Exception | None = None
        self._pubsub.subscribe(channel)
        # A refusal comes only as the answer.
        if self._pubsub.get_message(timeout=TIMEOUT_SECONDS) is None:
            raise RedisError("Redis did not confirm the subscription")
        self._thread = threading.Thread(target=self._listen, name="bridge-subscription", daemon=True)
        self._thread.start()

    def check(self) -> None:
        if self._error:
            raise self._error

    def close(self) -> None:
        self._closed = True
        self._thread.join()
        self._pubsub.close()

    def _listen(self) -> None:
        try:
            while not self._closed:
                if self._inbox.full:
                    time.sleep(_LOOK_SECONDS)  # Redis holds the rest, up to its own limit.
                elif message := self._pubsub.get_message(ignore_subscribe_messages=True, timeout=_LOOK_SECONDS):
                    self._inbox.add(message["data"])
                    self._wake()
        except Exception as error:  # The actor raises it again, on its own thread.
            self._error = error
            self._wake()
