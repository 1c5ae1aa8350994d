"""Reads which of a question's choices the owner typed.

An asker acts on the answer at once, and a wrong one cannot be taken back, while asking again costs one tap. So
whatever could be read in two ways is no answer. A yes must stand alone, since further words may be a condition that the
asker would not keep. A no may go on after a punctuation mark, and the rest is its comment.
"""

import re
from typing import NamedTuple

_YES_OR_NO = (("yes", "no"), ("allow", "deny"), ("approve", "reject"))
_THUMB_TONE = "[\U0001f3fb-\U0001f3ff\ufe0f]*"
_YES_WORDS = "yes|yep|yeah|yup|y"
_YES = rf"(?:{_YES_WORDS}|(?:👍{_THUMB_TONE})+)"
_NO = rf"(?:no|nope|nah|n|(?:👎{_THUMB_TONE})+)"
_END = r"(?:\.|!*)"
# Without the mark, "no problem" would be a no. Without the space after it, so would "no-brainer" and "n.b.".
_BREAK = r"(?: ?[,\n\N{EM DASH}]|[.;:!]+\s| [-\N{EN DASH}] )"
_SECOND_THOUGHT = re.compile(rf"(?i)\b(?:{_YES_WORDS})\b|👍")
_NUMBER = re.compile(r"(?i)no?\.\s*\d")


class Chosen(NamedTuple):
    choice: str
    """As the asker listed it."""
    comment: str | None = None


def read_choice(choices: tuple[str, ...], typed: str) -> Chosen | None:
    if typed in choices:
        return Chosen(typed)
    typed, words = typed.strip(), [choice.strip().casefold() for choice in choices]
    # A phone capitalises the first letter.
    if words.count(typed.casefold()) == 1:
        return Chosen(choices[words.index(typed.casefold())])
    # With a third choice, such as "yes, always", a short word could stand for either.
    if not (pair := next((pair for pair in _YES_OR_NO if sorted(pair) == sorted(words)), None)):
        return None
    yes, no = (choices[words.index(word)] for word in pair)
    if re.fullmatch(rf"(?i)(?:{_YES}|{pair[0]})(?:,? please)?{_END}", typed):
        return Chosen(yes)
    if re.fullmatch(rf"(?i)(?:{_NO}|{pair[1]})(?:,? thanks)?{_END}", typed):
        return Chosen(no)
    start = re.match(rf"(?i)(?:{_NO}|{pair[1]}){_BREAK}", typed)
    if start and not (_SECOND_THOUGHT.search(typed) or _NUMBER.match(typed)):
        return Chosen(no, typed[start.end() :].strip() or None)
    return None
