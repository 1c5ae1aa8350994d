"""Arms the dead-man checks."""

from actors.kit.worker import Worker


class Checks(Worker):
    def work(self) -> float | None:
        return None
