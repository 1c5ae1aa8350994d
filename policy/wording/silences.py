"""Silences, in words for the owner."""

from collections import Counter
from datetime import datetime

from config.settings import Settings
from protocols.label_view import host_of
from protocols.matchers import Matcher, Matchers, one_of
from protocols.messages import Message
from protocols.silences import HOST_LABEL, Silence
from protocols.text import one_line, plural

NOUNS = {HOST_LABEL: "host", "alertname": "alert", "source": "source"}
_MAX_NAMED = 5


def describe(matchers: Matchers) -> str:
    return one_line(", ".join(map(_in_words, matchers)), 300)


def _in_words(matcher: Matcher) -> str:
    if matcher.name in NOUNS and matcher == one_of(matcher.name, matcher.alternatives):
        return f"{NOUNS[matcher.name]} {' or '.join(matcher.alternatives)}"
    return str(matcher)


def period(silence: Silence, settings: Settings, now: datetime) -> str:
    def shown(at: datetime, after: datetime) -> str:
        local, earlier = at.astimezone(settings.timezone.info), after.astimezone(settings.timezone.info)
        day = f"{local:%a} {local.day} {local:%b} " + f"{local.year} " * (local.year != earlier.year)
        return day * (local.date() != earlier.date()) + f"{local:%H:%M}"

    start = f"from {shown(silence.starts_at, now)} " * (silence.starts_at > now)
    if silence.for_good:
        return f"{start}for good"
    return f"{start}until {shown(silence.ends_at, max(now, silence.starts_at))}"


def what_it_matches(alerts: list[Message]) -> str:
    if not alerts:
        return "It matches nothing that is open now."
    names = Counter(
        " on ".join(filter(None, (each.labels.get("alertname") or each.anomaly_id, host_of(each.labels))))
        for each in alerts
    )
    listed = ", ".join(one_line(name, 80) for name, _ in names.most_common(_MAX_NAMED))
    return f"It matches {plural(len(alerts), 'open alert')}: {listed}{', …' if len(names) > _MAX_NAMED else '.'}"
