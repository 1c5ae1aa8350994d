"""Reads what follows /silence: names, matchers, and then a time. Raises BadInput or BadMatcher."""

import re
from collections import defaultdict
from datetime import datetime, timedelta

from policy.situation import Situation
from policy.wording.silences import NOUNS
from protocols.intake import BadInput
from protocols.label_view import host_of
from protocols.matchers import Matcher, Matchers, checked, one_of, parse_matchers
from protocols.silences import HOST_LABEL
from protocols.text import one_line
from protocols.times import parse_duration, parse_period
from stream.reports.seen_labels import seen_with

_MAX_WORDS = 40
_LABELS = {noun: label for label, noun in NOUNS.items()}
_WORD = re.compile(r'(?:"(?:\\.|[^"\\])*+"|[^\s,])++')
_TIME_STARTS = re.compile(
    r"(?i)(from|until|till|for|forever|today|tomorrow|(mon|tues|wednes|thurs|fri|satur|sun)day)\Z|\d"
)
_CLOCK = r"\d\d?(?::\d\d(?: ?[ap]m)?| ?[ap]m)"
_PERIOD = re.compile(
    rf"(?i)(?:from )?(?:(?P<start>(?:(?:[a-z]+|\d{{4}}-\d\d-\d\d) )?{_CLOCK}) ?)?"
    rf"(?:(?:until|till|to) (?P<end>.+)|for (?P<length>.+)|(?(start)[-\u2013\u2014] ?(?P<last>{_CLOCK})|\Z))"
)


def split_words(text: str) -> list[str]:
    # A phone curls quotes.
    if len(words := _WORD.findall(re.sub("[“”]", '"', text[:10_000]))) > _MAX_WORDS:
        raise BadInput(f"that is over {_MAX_WORDS} words")
    return words


def read_silence(now: Situation, words: list[str]) -> tuple[Matchers, datetime, datetime]:
    """Names of one kind are alternatives. Different kinds, and matchers, must all hold."""
    written: list[Matcher] = []
    names: defaultdict[str, set[str]] = defaultdict(set)
    when = now.now, now.now + timedelta(hours=1)
    for position, word in enumerate(words):
        noun, _, name = word.partition(":")
        if name and noun.lower() in _LABELS:
            names[_LABELS[noun.lower()]].add(name.strip('"'))
        elif re.search(r"=|!~", word):
            written += parse_matchers(word.strip("'"))
        elif _TIME_STARTS.match(word) and (said := _period(now, " ".join(words[position:]))):
            when = said
            break
        else:
            label, values = _meaning(now, word.strip('"'))
            names[label] |= values
    if not (names or written):
        raise BadInput("name a host, an alert or a source before the time")
    return checked([*(one_of(label, values) for label, values in names.items()), *written]), *when


def _period(now: Situation, words: str) -> tuple[datetime, datetime] | None:
    if words.lower() == "forever" or parse_duration(words):
        words = f"for {words}"
    said, zone = _PERIOD.fullmatch(words[:200]), now.settings.timezone.info
    return parse_period(said["start"], said["end"] or said["last"], said["length"], now.now, zone) if said else None


def _meaning(now: Situation, word: str) -> tuple[str, set[str]]:
    """The label that a bare word is a value of, and its true spellings. A host answers to its short name too."""
    seen: defaultdict[str, set[str]] = defaultdict(set)
    folded = word.casefold()
    for labels in seen_with(now.views, word):
        host = host_of(labels) or ""
        short = host.partition(".")[0].casefold()
        if host and (folded == host.casefold() or (folded == short and not short.isdecimal())):
            seen[HOST_LABEL].add(host)
        for label in ("instance", "alertname", "source"):
            if word and labels.get(label, "").casefold() == folded and (label != "instance" or host != labels[label]):
                seen[label].add(labels[label])
    sources = (now.views.source_named(word), *now.settings.sources)
    seen["source"] |= {source for source in sources if source and source.casefold() == folded}
    shown = one_line(word, 80)
    match [label for label, values in seen.items() if values]:
        case [label]:
            return label, seen[label]
        case [] if _TIME_STARTS.match(word):
            raise BadInput(f"“{shown}” is no name that I have seen, nor a time like 2h, 22:00-23:00 or until 9am")
        case []:
            advice = f"If it is a host that has never alerted, write host:{shown}"
            raise BadInput(f"I have seen no host, alert or source called “{shown}”. {advice}")
        case several:
            ways = ((f"{NOUNS[each]}:" if each in NOUNS else f"{each}=") + min(seen[each]) for each in sorted(several))
            raise BadInput(f"“{shown}” could be more than one thing. Write {one_line(' or '.join(ways), 300)}")
