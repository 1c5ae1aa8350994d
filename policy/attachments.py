"""Which of a message's files go to the phone, and the line that tells of them all.

Any message takes a few at most, the worst news first, so a storm with pictures is not a hundred uploads.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from policy.wording.contents import Contents
from protocols.files import MAX_FILES, File
from protocols.text import plural

_FOR_SEVERAL = 4
"""For a message that gathers several. One by itself takes all that it has."""
_NAMED = 2


class Attachments(NamedTuple):
    sent: tuple[File, ...] = ()
    lost: tuple[File, ...] = ()
    others: int = 0
    """They are kept, and only the page has them."""

    @property
    def line(self) -> str:
        """Empty if there are no files."""
        more = len(self.sent) - _NAMED
        names = ", ".join(file.name for file in self.sent[:_NAMED]) + f" and {more} more" * (more > 0)
        said = [names, *(f"{file.name} did not come: {file.lost}" for file in self.lost[:1])]
        if len(self.lost) > 1:
            said.append(f"nor did {len(self.lost) - 1:,} more")
        if self.others:
            said.append(f"{plural(self.others, 'more file' if any(said) else 'file')} on hushgate's page")
        return f"📎 {' · '.join(filter(None, said))}" if any(said) else ""


def choose(contents: Contents, obstacle: Callable[[File], str | None]) -> Attachments:
    """`obstacle` says why a file cannot go."""
    room = MAX_FILES if len(contents.items) == 1 else _FOR_SEVERAL
    sent: list[File] = []
    lost, others = [], 0
    for file in _files(contents):
        if why := file.lost or (len(sent) < room and obstacle(file)):
            lost.append(replace(file, lost=why))
        elif len(sent) < room:
            sent.append(file)
        else:
            others += 1
    return Attachments(tuple(sent), tuple(lost), others)


def as_it_went(contents: Contents, told: Iterable[File]) -> Attachments:
    """For an edit, which uploads nothing. `told` is what the message has said of its files so far."""
    known = {_identity(file): file for file in told}
    new = [file for file in _files(contents) if _identity(file) not in known]
    files = [*known.values(), *(file for file in new if file.lost)]
    sent, lost = (tuple(file for file in files if bool(file.lost) == is_lost) for is_lost in (False, True))
    return Attachments(sent, lost, sum(not file.lost for file in new))


def _files(contents: Contents) -> list[File]:
    """A recovery brings its own files, and not again those of the alert."""
    items = sorted(contents.items, key=lambda item: -item.severity.rank)
    return list({_identity(f): f for item in items for f in (item.closing or item.message).files}.values())


def _identity(file: File) -> str:
    return file.digest or file.name
