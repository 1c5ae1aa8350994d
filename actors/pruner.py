"""Removes history that is past `retention_days`."""

from actors.kit.worker import Worker


class Pruner(Worker):
    def work(self) -> float | None:
        return None
