"""A typed address for an actor's mail. It stays valid when the actor is restarted."""

from collections import deque
from collections.abc import Callable


class Address[M]:
    def __init__(self) -> None:
        # Mail is never the only copy of work, so what piles up for an absent actor can be let go.
        self._mail: deque[M] = deque(maxlen=256)
        self._wake: Callable[[], None] = lambda: None

    def claim(self, wake: Callable[[], None]) -> None:
        self._wake = wake

    def tell(self, message: M) -> None:
        self._mail.append(message)
        self._wake()

    def take(self) -> list[M]:
        return [self._mail.popleft() for _ in range(len(self._mail))]
