"""Which new messages a gateway that is short of room takes in. The last of the room is kept for criticals."""

MAX_BACKLOG = 200_000
"""Inputs that are not yet decided."""


def refusal(*, disk_full: bool, backlog: int, can_wait: bool) -> str | None:
    """Why only criticals are accepted just now, or None if everything is.

    What `can_wait` is safe where it is, in the spool or in a Redis list. It stops sooner, so that taking it in never
    gets an HTTP sender refused, who may not try again.
    """
    limit = MAX_BACKLOG // 4 if can_wait else MAX_BACKLOG
    if disk_full:
        return "the disk is full; only criticals are accepted"
    if backlog > limit:
        return f"overloaded: over {limit:,} inputs are undecided; only criticals are accepted"
    return None
