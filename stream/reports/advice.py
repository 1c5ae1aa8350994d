"""Reads the advice that is on offer or in force, and the facts that the advisor starts from."""

from collections.abc import Container
from datetime import datetime
from typing import NamedTuple

from protocols.advice import Advice, Advised, AppliedAdvice, flow_of_offer, undo_action
from protocols.events import Event
from protocols.incidents import Incident, Key, Rate
from stream.views.reader import Views


class OfferedAdvice(NamedTuple):
    sequence: int
    advice: Advice
    applied: bool

    @property
    def action(self) -> str:
        """What its button sends to the router."""
        return undo_action(self.advice.proposal) if self.applied else f"apply.{self.sequence}"

    @property
    def label(self) -> str:
        return "Undo the advice" if self.applied else "Apply the advice"


def applied_advice(views: Views) -> AppliedAdvice:
    latest = views.latest(AppliedAdvice)
    return latest.payload if latest else AppliedAdvice()


def weeks_advice(views: Views) -> OfferedAdvice | None:
    return _offered(views, views.latest(Advised))


def advice_in_digest(views: Views, digest: int) -> OfferedAdvice | None:
    found = views.on_flow(flow_of_offer(digest))
    return _offered(views, found[-1] if found else None)


def digests_offering(views: Views, names: Container[str]) -> tuple[int, ...]:
    offers = views.select_events("SELECT body FROM events WHERE flow GLOB 'advice-*'")
    offers = [each for each in offers if each.payload.advice and each.payload.advice.proposal.name in names]
    return tuple(int(each.flow_id.removeprefix("advice-")) for each in offers)


def days_and_pings(views: Views, since: datetime) -> tuple[int, int]:
    """On how many days the owner was pinged, and how often in all."""
    sql = "SELECT count(DISTINCT CAST(pinged_at / 86400 AS INTEGER)), count(*) FROM deliveries WHERE pinged_at >= ?"
    days, pings = views.db.execute(sql, [since.timestamp()]).fetchone()
    return days, pings


def incident_rates(views: Views) -> dict[Key, Rate]:
    return {each.key: each.rate for each in views.states(Incident, "SELECT state FROM incidents") if each.rate}


def _offered(views: Views, event: Event[Advised] | None) -> OfferedAdvice | None:
    if event is None or (advice := event.payload.advice) is None:
        return None
    applied = any(each.name == advice.proposal.name for each in applied_advice(views).proposals)
    return OfferedAdvice(event.sequence, advice, applied)
