"""Finds a new way for messages that wait for a platform which the config no longer has."""

from datetime import UTC, datetime

from actors.executor.attempts import about
from config.platforms import CONSOLE
from config.settings import Settings
from protocols.deliveries import DeliveryMoved, DeliverySkipped
from protocols.events import Draft
from stream.views.reader import Views

_AT_ONCE = 1000
_WHENEVER = datetime(9000, 1, 1, tzinfo=UTC)


def moves(views: Views, settings: Settings) -> list[Draft]:
    """With only the console left they go on waiting, since nobody may be reading it."""
    usual = _heard(settings.deliver_to)
    drafts: list[Draft] = []
    for gone in settings.platforms.absent if usual else ():
        for delivery in views.queued(gone, _WHENEVER, _AT_ONCE):
            aggregate = views.aggregate(delivery.aggregate)
            assert aggregate is not None, "a delivery is appended with its aggregate"
            route, why = _heard(settings.platforms_of(aggregate.source)) or usual, f"{gone} is no longer configured"
            has_a_copy = aggregate.everywhere and not set(route).isdisjoint(aggregate.platforms)
            moved = DeliveryMoved(delivery.id, route, f"(sent here because {why})")
            drafts.append(about(aggregate, DeliverySkipped(delivery.id, why) if has_a_copy else moved))
    return drafts


def _heard(platforms: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in platforms if name != CONSOLE)
