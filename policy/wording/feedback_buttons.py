"""The buttons with which the owner teaches triage, or chooses a silence."""

from collections.abc import Sequence
from typing import NamedTuple

from protocols.inbound import Reply
from protocols.messages import Message
from protocols.triage import ChannelMessage, Relayed
from stream.views.chatter import Chatter, Preferences, channel_messages, read_preferences
from stream.views.reader import Views

_MAX_OF_A_KIND = 3


class Offer(NamedTuple):
    action: str
    label: str


def offers_for(views: Views, messages: Sequence[Message], chatter: Chatter | None) -> list[Offer]:
    if chatter is not None:
        return _on_digest(chatter)
    if messages and isinstance(reply := messages[0], Reply):
        return [Offer(action, offer.label) for action, offer in reply.offers.items()]
    relayed = [message for message in messages if isinstance(message, Relayed)]
    if not relayed:
        return []
    said, taught = channel_messages(views, (each.about for each in relayed)), read_preferences(views)
    places = {message.place: _mute(number, message, taught) for number, message in said.items() if not message.direct}
    people = {message.person: _always(number, message, taught) for number, message in said.items()}
    offers = [*list(places.values())[:_MAX_OF_A_KIND], *list(people.values())[:_MAX_OF_A_KIND]]
    if len(messages) == 1 and not relayed[0].private:
        offers += [Offer(f"fyi.{relayed[0].about}", "Only FYI"), Offer(f"noise.{relayed[0].about}", "Noise")]
    return offers


def _mute(number: int, message: ChannelMessage, taught: Preferences) -> Offer:
    word = "unmute" if message.place in taught.muted else "mute"
    return Offer(f"{word}.{number}", f"{word.capitalize()} {message.where}")


def _always(number: int, message: ChannelMessage, taught: Preferences) -> Offer:
    if message.person in taught.always:
        return Offer(f"usual.{number}", f"Sort {message.author} as usual")
    return Offer(f"always.{number}", f"Always deliver {message.author}")


def _on_digest(chatter: Chatter) -> list[Offer]:
    """Only here does the owner see what the model held back."""
    judged = [thread for channel in chatter.channels for thread in channel.threads if thread.by_model]
    return [
        Offer(f"actionable.{thread.sequence}", f"Needed me: {thread.newest.author} in {thread.newest.where}")
        for thread in judged[:_MAX_OF_A_KIND]
    ]
