"""Runs the model's turns beside the agent's mailbox, one at a time."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING

from actors.agent.briefing import Briefing
from actors.kit.loop import SideLoop
from config.settings import Agent

if TYPE_CHECKING:
    from actors.agent.model import Model, Outcome


class Consultant:
    def __init__(self, config: Agent, timeout: float, finished: Callable[[], None]) -> None:
        self._config, self._timeout, self._finished = config, timeout, finished
        self._loop = SideLoop("model")
        self._model: Model | None = None
        self._loop.submit(self._connect())

    def ask(self, briefing: Briefing, tokens_left: int) -> "Future[Outcome]":
        turn = self._loop.submit(self._consult(briefing, tokens_left))
        turn.add_done_callback(lambda _: self._finished())
        return turn

    def close(self) -> None:
        self._loop.submit(self._disconnect()).result()
        self._loop.close()

    async def _connect(self) -> "Model":
        # The SDK takes half a second to import, and a critical must not wait for that.
        from actors.agent.model import Model

        self._model = self._model or Model(self._config, self._timeout)
        return self._model

    async def _consult(self, briefing: Briefing, tokens_left: int) -> "Outcome":
        return await (await self._connect()).consult(briefing, tokens_left)

    async def _disconnect(self) -> None:
        if self._model:
            await self._model.close()
