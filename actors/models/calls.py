"""A call to a model as its callers see it, with no need of the SDK."""

from typing import NamedTuple


class Completion(NamedTuple):
    text: str
    tokens: int
    """An estimate, where the server did not say or its answer never came."""
    failure: str | None = None
    """In our own words: a server's could quote a message or the key."""


def estimate_tokens(*texts: str) -> int:
    """On the high side for English, so that a server that reports no usage still meets the budget."""
    return sum(len(text.encode(errors="replace")) for text in texts) // 3


def without_reasoning(text: str) -> str:
    return text.rpartition("</think>")[2]


def json_object_in(text: str) -> str:
    """Models wrap JSON in fences, prose or their own reasoning."""
    text = without_reasoning(text)
    return text[text.find("{") : text.rfind("}") + 1]
