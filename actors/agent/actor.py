"""Decides whether, when and where the owner hears."""

from datetime import datetime
from typing import Any

from actors.agent import rules
from actors.holding.desk import Desk
from actors.kit.worker import Decider
from config.settings import Settings
from protocols.events import Draft, Event
from stream.views import Views


def decide(views: Views, inputs: list[Event[Any]], settings: Settings, now: datetime) -> list[Draft[Any]]:
    desk = Desk(views, settings, now, decided_by="agent")
    for event in inputs:
        rules.judge(desk, event)
    return desk.receipts.drafts()


class Agent(Decider):
    lane = "agent"

    def decide(self, inputs: list[Event[Any]]) -> list[Draft[Any]]:
        return decide(self.views, inputs, self.settings, self.clock.now())

    def describe(self) -> dict[str, Any]:
        return {"judge": "rules"}
