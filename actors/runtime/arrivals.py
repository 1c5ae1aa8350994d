"""The files of one message, from their first byte until that message is stored or refused."""

from contextlib import closing

from actors.runtime.services import Services
from protocols.files import File
from stream.files import Incoming


class Arrivals:
    """Its calls block. `close` removes whatever no stored message names."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._begun: list[Incoming] = []
        self.files: tuple[File, ...] = ()

    def __len__(self) -> int:
        return len(self._begun)

    def begin(self, name: str) -> Incoming:
        self._begun.append(self._services.files.begin(name))
        return self._begun[-1]

    def keep(self) -> tuple[File, ...]:
        """Once all have arrived whole, so that a request that fails costs no older file its place."""
        quota = self._services.settings.current.files.quota_mib << 20
        with closing(self._services.open_views()) as views:
            for incoming in self._begun:
                self.files += (self._services.files.keep(incoming, views, quota),)
        return self.files

    def close(self) -> None:
        for incoming in self._begun:
            incoming.discard()
        if self.files:
            with closing(self._services.open_views()) as views:
                self._services.files.release((file.digest for file in self.files), views)
