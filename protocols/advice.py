"""Rules that hushgate proposes from the owner's history, and those that the owner has applied."""

from datetime import datetime, timedelta
from typing import Literal

from protocols.matchers import Matchers, format_matchers
from protocols.record import Record, Report

PERIOD = timedelta(days=14)
"""How much history is looked at, unless the owner says otherwise."""
FEWEST_PINGS, FEWEST_DAYS = 5, 3
"""What has pinged less often, or on fewer days, is no pattern yet."""


class Proposal(Record, frozen=True):
    name: str
    """The rule's name. The same matchers always get the same one."""
    kind: Literal["for", "inhibit", "digest"]
    match: Matchers
    minutes: int = 0
    inhibitor: Matchers = ()
    equal: tuple[str, ...] = ()

    @property
    def mark(self) -> str:
        """The end of its name, short enough for a button's data."""
        return self.name.rpartition("-")[2]

    @property
    def section(self) -> str:
        return "inhibit_rules" if self.kind == "inhibit" else "rules"

    def written(self) -> dict[str, object]:
        """As an entry of its section of the config."""
        match = format_matchers(self.match)
        if self.kind == "inhibit":
            sides = {"source_matchers": format_matchers(self.inhibitor), "target_matchers": match}
            return {"name": self.name, **sides, **({"equal": list(self.equal)} if self.equal else {})}
        effect = {"for": f"{self.minutes}m"} if self.kind == "for" else {"action": "digest"}
        return {"name": self.name, "match": match, **effect}


class Effect(Report, frozen=True):
    """What a replay with one rule more did differently."""

    pings: int
    """All of that replay's pings, digests included."""
    saved: int
    digests_added: int
    """On days that had none, for lack of anything to say. `saved` already allows for them."""
    delayed: int
    """Incidents and messages whose first ping came later."""
    longest_delay_seconds: int
    never_pinged: int
    """Those that no longer pinged at all."""


class Advice(Record, frozen=True):
    proposal: Proposal
    text: str
    """What was found and what the rule would change, for the owner. It quotes senders."""
    effect: Effect


class Advised(Record, frozen=True):
    """The week's look at the history. Its flow names the digest that offers it."""

    advice: Advice | None = None


class Applied(Record, frozen=True):
    proposal: Proposal
    at: datetime


class AppliedAdvice(Record, frozen=True):
    """All that is in force, so only the newest of these matters."""

    applied: tuple[Applied, ...] = ()
    undone: tuple[str, ...] = ()
    """The names of the last rules that the owner took back. The digest does not offer them again."""

    @property
    def proposals(self) -> tuple[Proposal, ...]:
        return tuple(each.proposal for each in self.applied)


def flow_of_offer(digest: int) -> str:
    return f"advice-{digest}"


def undo_action(proposal: Proposal) -> str:
    return f"undo.{proposal.mark}"
