"""How the web page's buttons reach the router."""

import msgspec

from protocols.events import new_flow_id
from protocols.inbound import Inbound
from protocols.incidents import Key

PAGE = "page"
"""The platform of whatever the owner does there."""

Subject = int | Key
"""The sequence of a question, a critical message or advice; or an incident. They may be in no message yet."""


def tap(subject: Subject, said: str, seen: int | None = None) -> Inbound:
    """`said` is an answer, or an incident's button, such as `snooze 8 h`. `seen` is how far its card had read."""
    target = msgspec.json.encode(subject).decode() + f"\n{seen}" * (seen is not None)
    return Inbound(
        platform=PAGE,
        id=new_flow_id(),
        kind="tap",
        author="owner",
        by_owner=True,
        addressed=True,
        text=said,
        target=target,
    )


def subject_of(tapped: Inbound) -> tuple[Subject, int | None]:
    """With how far its card had read."""
    written, _, seen = (tapped.target or "").partition("\n")
    subject: Subject = msgspec.json.decode(written, type=Subject)
    return subject, int(seen) if seen else None
