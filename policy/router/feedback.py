"""Turns a tap on a feedback button, under a triaged message, into a preference or correction for triage."""

from typing import NamedTuple

from policy.decisions import DecisionBuilder
from protocols.inbound import sequence_in
from protocols.triage import Correction, Preference
from stream.views.chatter import channel_messages


class Lesson(NamedTuple):
    payload: Preference | Correction
    told: str


def read(builder: DecisionBuilder, action: str) -> Lesson | None:
    """An action is a word, a dot, and the sequence of a channel message."""
    word, _, number = action.partition(".")
    sequence = sequence_in(number)
    if (message := channel_messages(builder.views, [sequence]).get(sequence)) is None:
        return None
    match word:
        case "mute" if not message.direct:
            return Lesson(Preference("mute", message.place, True), f"Muted {message.where}. Mentions still reach you.")
        case "unmute":
            return Lesson(Preference("mute", message.place, False), f"Unmuted {message.where}.")
        case "always":
            return Lesson(Preference("always", message.person, True), f"{message.author} always reaches you.")
        case "usual":
            return Lesson(Preference("always", message.person, False), f"{message.author} is sorted as usual.")
        case "noise" | "fyi" | "actionable" if not message.personal:
            return Lesson(Correction(sequence, word), f"Noted: messages like that are {word}.")
    return None
