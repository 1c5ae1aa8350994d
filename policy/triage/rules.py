"""Sorts a channel message by triage's rules, in order. The owner's own messages never come here."""

from collections.abc import Iterable

from config.triage import Name, Triage
from protocols.triage import ChannelMessage, Triaged
from stream.views.chatter import Preferences


def by_rule(message: ChannelMessage, triage: Triage, taught: Preferences) -> Triaged | None:
    """None: it is ambiguous."""
    rules = triage.rules_of(message.platform)
    if message.by_bot and rules.suppress_bots:
        return Triaged("fyi", "a bot wrote to the owner") if message.personal else Triaged("noise", "a bot wrote it")
    if message.mentions_owner:
        return Triaged("mention", "it mentions the owner")
    if message.direct:
        return Triaged("actionable", "it is a DM")
    if not triage.is_on(message.platform):
        return Triaged("noise", f"triage is off for {message.platform}")
    channel, muted = (message.channel_id, message.channel), message.place in taught.muted
    # A tap is the owner's later word, so it stands before the config's rule of the same kind.
    if not muted and _names_it((name for name in rules.always_deliver if not name.means_dms), channel):
        return Triaged("actionable", "its channel is in `always_deliver`", always=True)
    if message.person in taught.always:
        return Triaged("actionable", "the owner tapped to always deliver its author", always=True)
    for override in triage.overrides:
        if _names_it([override.match.author], (message.author_id, *message.author_names)):
            return Triaged(override.default_category.category, f"the override for {override.match.author}")
    if muted:
        return Triaged("noise", "the owner tapped to mute its channel")
    if _names_it(rules.always_noise, channel):
        return Triaged("noise", "its channel is in `always_noise`")
    return None


def _names_it(names: Iterable[Name], known_as: tuple[str, ...]) -> bool:
    return any(name.key == each.casefold() for name in names for each in known_as)
