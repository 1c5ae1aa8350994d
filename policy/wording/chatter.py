"""The digest's lines about other people's talk."""

from protocols.text import one_line, plural
from protocols.triage import ChannelMessage
from stream.views.chatter import Chatter

LONGEST_LINE = 300
"""A digest that is too long cuts its lines here, which must not cut a link."""


def unanswered_lines(chatter: Chatter) -> list[str]:
    lines = [_conversation(newest, count) for newest, count in chatter.unanswered]
    return lines + _more(chatter.unlisted_unanswered, "conversation")


def bot_lines(chatter: Chatter) -> list[str]:
    lines = [_conversation(thread.newest, thread.messages) for thread in chatter.from_bots]
    return lines + _more(chatter.unlisted_from_bots, "conversation")


def channel_lines(chatter: Chatter) -> list[str]:
    lines = []
    for channel in chatter.channels:
        lines.append(f"{channel.where}: {plural(channel.messages, 'message')}")
        for thread in channel.threads:
            among = f" ({thread.messages:,} in {'a thread' if thread.newest.thread else 'the channel'})"
            lines.append(_quoted(f"• {thread.newest.author}{among * (thread.messages > 1)}", thread.newest))
    return lines + _more(chatter.unlisted_channels, "channel")


def noise_lines(chatter: Chatter) -> list[str]:
    noisiest = ", ".join(f"{where} {count:,}" for where, count in chatter.noisiest)
    return [f"Noise: {plural(chatter.noise, 'message')} ({noisiest})"] * bool(chatter.noise)


def _conversation(newest: ChannelMessage, count: int) -> str:
    return _quoted(f"• {newest.author} in {newest.where}{f' ({count:,} messages)' * (count > 1)}", newest)


def _quoted(label: str, message: ChannelMessage) -> str:
    return one_line(f"{label}: {one_line(message.text, 90)} {message.link or ''}", 2 * LONGEST_LINE)


def _more(count: int, noun: str) -> list[str]:
    return [f"… and {plural(count, f'more {noun}')}"] * bool(count)
