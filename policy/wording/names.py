"""What a person calls a message or an incident. The phone, the shell and the page all take their names from here.

An incident's stored name ends in a mark that keeps it unique, such as `DiskFull/db1~5c1f09ab3e`. People see its
sender's summary and alert name instead, and where two would read alike, the labels in which they differ.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

from protocols.label_view import host_of
from protocols.messages import Message
from protocols.record import GATEWAY
from protocols.text import one_line

_MARK = re.compile(r"~(?:[0-9a-f]{10}|\d+)\Z")
_HASH = re.compile(r"(?i)[0-9a-f]{12,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-")
_GENERIC_TITLE = re.compile(
    r"(?i)\W*(?:gatus|uptime.?kuma|grafana|prometheus|alertmanager|home.?assistant|watchtower|shoutrrr|apprise|netdata"
    r"|zabbix|healthchecks(?:\.io)?|gotify|ntfy)?\W*(?:alerts?|notifications?|message|notice)?\W*"
)
_MAX_TELLING = 3
LONGEST_SUMMARY = 160


def telling_title(source: str, message: Message) -> str | None:
    """None for one that only names the sending program."""
    title = one_line(message.title or "", 1024)
    return None if title.casefold() == source.casefold() or _GENERIC_TITLE.fullmatch(title) else title


def signs(source: str, message: Message) -> str:
    """The emoji of a title that is not shown, and a space. They may be all that tells down from up."""
    title = "" if telling_title(source, message) else message.title or ""
    found = "".join(each for each in title[:100] if not each.isascii() and unicodedata.category(each)[0] in "SM")
    return found and f"{found} "


def first_line(text: str) -> str:
    return one_line(text.lstrip()[:4096].partition("\n")[0], LONGEST_SUMMARY)


def summary(source: str, message: Message) -> str:
    """What is wrong and where, in its sender's words."""
    return first_line(telling_title(source, message) or message.text)


def alert_name(source: str, anomaly_id: str, labels: Mapping[str, str]) -> str:
    """Empty if it has none that a person would know. Our own incidents are named for code."""
    name, marked = _MARK.subn("", anomaly_id)
    name = labels.get("alertname") or (marked and labels.get("monitor")) or name
    return "" if source == GATEWAY or _HASH.search(name) else one_line(name, 80)


def subject(source: str, anomaly_id: str, message: Message) -> str:
    """Such as "HostDown on host07": it stays true once the summary, "host07 is unreachable", no longer is."""
    name, place = alert_name(source, anomaly_id, message.labels), place_of(message.labels)
    return f"{name} on {place}" if name and place and place not in name else name


def place_of(labels: Mapping[str, str]) -> str:
    return one_line(labels.get("pod") or host_of(labels) or "", 80)


def differing(sets: Sequence[Mapping[str, str]]) -> list[str]:
    """A few label names that between them tell these apart, as far as any do."""
    chosen: list[str] = []
    kinds = 1
    for name in sorted({name for labels in sets for name in labels}, key=_most_readable_first):
        if kinds == len(sets) or len(chosen) == _MAX_TELLING:
            break
        if (more := len({tuple(map(labels.get, (*chosen, name))) for labels in sets})) > kinds:
            chosen, kinds = [*chosen, name], more
    return chosen


def told_apart(things: Sequence[tuple[Hashable, Mapping[str, str]]]) -> list[str]:
    """Given how each reads and its labels: what to add to each, so that no two read alike."""
    alike = defaultdict(list)
    for index, (reading, _) in enumerate(things):
        alike[reading].append(index)
    added = [""] * len(things)
    for indexes in (each for each in alike.values() if len(each) > 1):
        telling = differing([things[index][1] for index in indexes])
        for number, index in enumerate(indexes, 1):
            added[index] = _label_words(things[index][1], telling) if telling else f"no. {number}"
    return added


def _most_readable_first(name: str) -> tuple[bool, bool, str]:
    return name.startswith("__") or name.endswith("id"), name in ("instance", "job", "severity"), name


def label_value(value: str) -> str:
    """A container's id, say, is cut to as much as a person compares."""
    return one_line(_HASH.sub(lambda found: f"{found[0][:6]}…", value[:200]), 60)


def _label_words(labels: Mapping[str, str], names: Sequence[str]) -> str:
    return ", ".join(f"{one_line(name, 40)}: {label_value(labels[name])}" for name in names if name in labels)
