"""The bridge to a Redis event bus."""

from actors.kit.worker import Worker


class Bridge(Worker):
    def work(self) -> float | None:
        return None
