"""A call to a model as its callers see it, with no need of the SDK."""

from typing import NamedTuple

_UNANSWERED_IN_A_ROW = 3


class Completion(NamedTuple):
    text: str
    tokens: int
    """An estimate, where the server did not say or its answer never came."""
    failure: str | None = None
    """In our own words: a server's could quote a message or the key."""


class Patience:
    """Tells a command that calls a model many times when to give up on the server."""

    def __init__(self) -> None:
        self.tokens = self._in_a_row = 0

    def runs_out(self, tokens: int, *, unanswered: bool) -> bool:
        """Takes each call's outcome. A server that has never taken a prompt gets no second try."""
        self.tokens += tokens
        self._in_a_row = self._in_a_row + 1 if unanswered else 0
        return unanswered and (not self.tokens or self._in_a_row >= _UNANSWERED_IN_A_ROW)


def estimate_tokens(*texts: str) -> int:
    """On the high side for English, so that a server that reports no usage still meets the budget."""
    return sum(len(text.encode(errors="replace")) for text in texts) // 3


def without_reasoning(text: str) -> str:
    return text.rpartition("</think>")[2]


def json_object_in(text: str) -> str:
    """Models wrap JSON in fences, prose or their own reasoning."""
    text = without_reasoning(text)
    return text[text.find("{") : text.rfind("}") + 1]
