"""Recognises a job's routine report of success, and writes a regex that takes no other report of that job.

Only what cannot tell success from failure may vary: dates, times, ids, and amounts with a unit. Every other character
must be the same, so `exit 0` never takes `exit 1`, and an amount that was never zero may not be zero.
"""

import re
from collections.abc import Sequence

LONGEST = 300
_SUCCESS = re.compile(
    r"\b(ok|succe(ss|ssful|ssfully|eded)|completed?|finished|done|passed|renewed|exit(ed)?( code| status)?:? 0)\b|✅",
    re.IGNORECASE,
)
_NO_TROUBLE = re.compile(
    r"\b(0|no|without) (errors?|failures?|failed|warnings?)\b|\b(errors?|failures?|failed|warnings?)[:=] ?0(?![\d.])",
    re.IGNORECASE,
)
_TROUBLE = re.compile(
    r"fail|err(or)?s?\b|warn|fatal|abort|cancel|skip|partial|denied|refus|time[d ]*out|miss|corrupt|expir|unable|"
    r"degrad|lost|unsucc|problem|\b(not|no|never|but|except|only|down|cannot|please|log ?in|sign.?in|password)\b|"
    r"n['\u2019]t\b|\b(exit(ed)?|code|status|rc)\W{1,3}(?!0\b|200\b)\d|[❌⚠🔴?]",
    re.IGNORECASE,
)
_UNITS = r"ms|s|secs?|seconds?|m|mins?|minutes?|h|hours?|[kmgt]i?b|[kmgt]|bytes|files|rows|records|items|objects|tests"
_VARYING = re.compile(
    r"(?P<date>\b\d{4}-\d\d-\d\d(?!\d))|(?P<time>(?<![\d:])\d\d?:\d\d(?::\d\d)?(?![\d:]))|(?P<number>(?<=#)\d+)|"
    r"(?P<id>\b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,64}\b)|"
    rf"(?P<amount>(?<![\d.,/])(?<!of )\d+(?:[.,]\d+)*(?= ?(?:{_UNITS})(?![a-z])))",
    re.IGNORECASE | re.ASCII,
)
_PATTERNS = {
    "date": "[0-9]+-[0-9]+-[0-9]+",
    "time": "[0-9]+:[0-9:]+",
    "number": "[0-9]+",
    "id": "[0-9a-fA-F]{7}[0-9a-fA-F]*",
    "amount": "[0-9.,]*[1-9][0-9.,]*",
    "zero": "[0.,]+",
}


def is_success(words: Sequence[str]) -> bool:
    said = "\n".join(words)
    return bool(_SUCCESS.search(said)) and not _TROUBLE.search(_NO_TROUBLE.sub("", said))


def pattern_of(text: str) -> str:
    """The same for two reports that differ only in what may vary."""
    parts, at = [], 0
    for found in _VARYING.finditer(text):
        kind = "zero" if found.lastgroup == "amount" and not found[0].strip("0.,") else found.lastgroup or ""
        parts += [_literal(text[at : found.start()]), _PATTERNS[kind]]
        at = found.end()
    return "".join(parts) + _literal(text[at:])


def _literal(text: str) -> str:
    """Unlike `re.escape`, it leaves spaces readable."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
