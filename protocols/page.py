"""How the web page's buttons reach the router."""

import msgspec

from protocols.events import new_flow_id
from protocols.inbound import Inbound
from protocols.incidents import Key

PAGE = "page"
"""The platform of whatever the owner does there."""

Subject = int | Key
"""A question's id, or an incident. The page names them itself, since they may be in no message yet."""


def tap(subject: Subject, said: str) -> Inbound:
    """`said` is an answer, or the name of an incident's button."""
    target = msgspec.json.encode(subject).decode()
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


def subject_of(tapped: Inbound) -> Subject:
    subject: Subject = msgspec.json.decode(tapped.target or "", type=Subject)
    return subject
