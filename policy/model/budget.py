"""The daily budget of tokens, which the agent and triage share. Each charge holds the day's total, so append it with
the stream's head at which it was read.

A call's prompt is charged before it is made. One that hangs, is cancelled or dies with the process is then counted too.
"""

from datetime import date, datetime
from typing import NamedTuple

from config.calendar import local_day
from config.settings import Settings
from policy.notices import once_a_day
from protocols.events import Draft, new_flow_id
from protocols.judgment import TokensSpent
from protocols.messages import Message
from protocols.record import GATEWAY
from stream.views.reader import Views


class Deposit(NamedTuple):
    day: date
    tokens: int


class Budget:
    def __init__(self, views: Views, settings: Settings, now: datetime) -> None:
        self._day = local_day(settings, now)
        self._spent = views.tokens_spent(self._day)
        self._limit = settings.agent.daily_tokens
        self.left = self._limit - self._spent

    def deposit(self, estimate: int) -> tuple[Deposit, Draft[TokensSpent]]:
        return Deposit(self._day, estimate), self._draft(0, self._spent + estimate)

    def settle(self, deposit: Deposit, tokens: int, failure: str | None) -> Draft[TokensSpent]:
        returned = deposit.tokens if deposit.day == self._day else 0
        return self._draft(tokens, max(0, self._spent - returned) + tokens, failure)

    def notice(self) -> Draft[Message]:
        text = f"Today's {self._limit:,} model tokens are spent. The rules decide until midnight."
        return once_a_day("budget", self._day, text)

    def _draft(self, tokens: int, day_total: int, failure: str | None = None) -> Draft[TokensSpent]:
        return Draft(GATEWAY, new_flow_id(), TokensSpent(tokens, self._day, day_total, failure))
