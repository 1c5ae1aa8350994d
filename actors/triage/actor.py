"""Sorts other people's talk before it costs attention or tokens."""

from actors.kit.worker import Worker


class Triage(Worker):
    def work(self) -> float | None:
        return None
