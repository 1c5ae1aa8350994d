"""What waits on the owner, and what was last sent."""

from itertools import islice
from typing import Any

from actors.web.screens.visit import PAGE, Visit
from config.platforms import CONSOLE
from protocols.messages import Severity
from stream.reports import listings, open_list
from stream.reports.advice import weeks_advice

_QUESTIONS, _INCIDENTS, _SENT = 10, 20, 20
_COUNTED = 100


def count_waiting(visit: Visit) -> int:
    """It stops counting each kind at a hundred."""
    incidents = sum(1 for _ in islice(visit.waiting_incidents(), _COUNTED))
    criticals = len(listings.unacknowledged(visit.views, visit.now, _COUNTED))
    return incidents + criticals + listings.count_questions(visit.views, visit.now)


def inbox(visit: Visit) -> dict[str, Any]:
    views, open_ = visit.views, visit.views.count_open_incidents()
    worst = islice(visit.waiting_incidents(), _INCIDENTS)
    cards = list(visit.cards(each.key for each in worst).values())
    asks, sent = listings.questions(views, visit.now, _QUESTIONS), listings.last_sent(views, _SENT)
    critical = Severity.CRITICAL
    return {
        "waits": [
            *(("ask", ask) for ask in asks if ask.payload.severity is critical),
            *(("incident", card) for card in cards if card.incident.severity is critical),
            *(("critical", event) for event in listings.unacknowledged(views, visit.now, _INCIDENTS)),
            *(("ask", ask) for ask in asks if ask.payload.severity is not critical),
            *(("incident", card) for card in cards if card.incident.severity is not critical),
        ],
        "saw_all": open_ <= open_list.WINDOW,
        "all_questions": asked if (asked := listings.count_questions(views, visit.now)) > len(asks) else 0,
        "all_incidents": open_ if open_ > len(cards) else 0,
        "advice": offer if (offer := weeks_advice(views)) and not offer.applied else None,
        "sent": sent,
        "sent_cards": visit.cards(each.incident.key for each in sent if each.incident),
        "no_platform": visit.settings.deliver_to == (CONSOLE,),
    }


def questions(visit: Visit) -> dict[str, Any]:
    skip, total = visit.number("skip"), listings.count_questions(visit.views, visit.now)
    return {"asks": listings.questions(visit.views, visit.now, PAGE, skip), "total": total, **visit.pages(total)}
