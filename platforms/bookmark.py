"""How far a feed has read, in the owner's DM and in everything else."""

from collections.abc import Sequence

from platforms.feed import Inbox, Item


class Bookmark:
    def __init__(self, inbox: Inbox, dm: str) -> None:
        """One that was left for another DM, and so by another bot or owner, counts as none."""
        self._inbox, self._dm = inbox, dm
        known, in_dm, chatter = (*(inbox.cursor or "").split(":"), "", "")[:3]
        self.in_dm = in_dm if known == dm else ""
        """A message's id. Empty on the first start."""
        self.chatter = int(chatter) if self.in_dm else 0
        """In seconds since the epoch."""

    async def store(self, items: Sequence[Item], in_dm: str = "", chatter: int = 0) -> None:
        # They move only afterwards, or another task could store one before its items.
        await self._inbox.store(items, f"{self._dm}:{in_dm or self.in_dm}:{chatter or self.chatter}")
        self.in_dm, self.chatter = in_dm or self.in_dm, chatter or self.chatter
