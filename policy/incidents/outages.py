"""Follows an outage through its flickers, so that a crash loop is one outage and not many short ones.

A run lasts from an opening to the next recovery. An outage is one or more runs, less than `FLICKER` apart. It has a
spell for each severity that it reached, which a short dip does not end either. Waits are measured from a spell's start.
"""

from datetime import datetime, timedelta

from msgspec.structs import replace

from config.calendar import next_digest
from config.settings import Settings
from protocols.incidents import Incident, Outage, Pinged, Spell, Unheard
from protocols.messages import Severity

FLICKER = timedelta(minutes=5)
_DIGESTS_KEPT = 7
_MESSAGES_KEPT = 6


def begin(first_id: int, severity: Severity, now: datetime) -> Outage:
    return Outage(first_id, (Spell(severity, now),))


def at_severity(outage: Outage, severity: Severity, now: datetime) -> Outage:
    live = [spell for spell in outage.spells if spell.left_at is None or now - spell.left_at < FLICKER]
    if all(spell.severity is not severity for spell in live):
        # Time spent at a higher severity counts for this one too.
        worse = [spell for spell in live if spell.severity.rank > severity.rank]
        since = min((spell.since for spell in worse), default=now)
        live.append(Spell(severity, since, heard=any(spell.heard for spell in worse)))
    spells = (
        replace(spell, left_at=spell.left_at or now if spell.severity.rank > severity.rank else None) for spell in live
    )
    return replace(outage, spells=tuple(spells))


def after_run(outage: Outage, lasted: timedelta, now: datetime) -> Outage:
    spells = tuple(replace(spell, left_at=spell.left_at or now) for spell in outage.spells)
    return replace(outage, spells=spells, seconds_down=outage.seconds_down + max(0, round(lasted.total_seconds())))


def after_ping(outage: Outage, ping: Pinged, at: datetime) -> Outage:
    said, waited = ping.said, ping.slot == "waited"
    if ping.slot == "recovery" or said.aggregate_id < outage.first_id:
        return outage

    def told(spell: Spell) -> Spell:
        if said.status == "open" and spell.severity.rank <= said.severity.rank:
            return replace(spell, heard=True)
        # The ping went out during a dip. Without a new wait, another would follow at once.
        return replace(spell, since=at) if waited else spell

    # A low one is only ever named in the digest.
    pinged = outage.pinged or said.severity is not Severity.LOW
    return replace(
        outage, spells=tuple(map(told, outage.spells)), pinged=pinged, waited=outage.waited or waited, folded=None
    )


def shown_in(outage: Outage, message: int | None) -> Outage:
    if message is None or message in outage.also_in:
        return outage
    return replace(outage, also_in=(*outage.also_in, message)[-_MESSAGES_KEPT:])


def tally_unheard(ended: Incident, settings: Settings) -> tuple[Unheard, ...]:
    """Adds its outage, if that made no ping, to the tally for the digest that follows it."""
    tallies, new = ended.unheard, ended.unheard_now
    if new is None:
        return tallies
    if tallies and new.last_at < next_digest(settings, tallies[-1].last_at):
        return (*tallies[:-1], tallies[-1] + new)
    return (*tallies, new)[-_DIGESTS_KEPT:]
