"""Reads a message as its owner would, so that a test can ask for an incident's state and not spell its wording.

    assert "monitor: disk — open, critical" in read(message.text)

States are `open[ again], SEVERITY[, acknowledged|snoozed]`, `keeps failing, SEVERITY[, acknowledged], up for now`,
`resolved`, `closed by you`, `closed as stale`, `all good`, `meant to keep firing` and `ended`. Incidents that are only
summed up in a line are read from the attached file.
"""

import re

from protocols.messages import Severity

_SEVERITIES = {"🔵": "low", "🟡": "normal", "🟠": "high", "🔴": "critical"}
_ENDINGS = {
    "Recovered": "resolved",
    "Closed by you": "closed by you",
    "Closed after": "closed as stale",
    "All good": "all good",
    "Meant to": "meant to keep firing",
}
_WHEN = r"(?:again since|since|ended at|reported at) (?:\w{3} \d+ \w{3} )?\d\d:\d\d"
_INCIDENT = re.compile(
    # A second line that starts with an icon is the next entry of a list.
    r"^(?:⚠️ fallback: )?([🔵🟡🟠🔴✅⚪]) (.+?)(?: · |\n *+(?![🔵🟡🟠🔴✅⚪]))"
    rf"((?:[^·\n]+ · )*?)({_WHEN})(?: · from (\S+))?",
    re.MULTILINE,
)
_ALIKE = re.compile(
    r"^(?:⚠️ fallback: )?([🔵🟡🟠🔴✅⚪]) (.*?)\d+ like “.*”: "
    r"(.+?)(?: and [\d,]+ more)?((?: · [^·\n]+?)*?)(?: · from (\S+))?$",
    re.MULTILINE,
)
_ONE_SOURCE = re.compile(r"^(?:⚠️ fallback: )?(\S+?)(?:, while muted)?: [\d,]+ alerts?", re.MULTILINE)
_LEAD = re.compile(r"(Still down after [^:]+|(Back to|Still) (warning|low|high|critical|normal severity)): ")


def states_in(text):
    """What a reader learns of each (source, name). The gateway's own incidents have no name but their first word."""
    usual = next(iter(_ONE_SOURCE.findall(text) + re.findall(r"(?m)^From (\S+)$", text)), "hushgate")
    lines = _INCIDENT.findall(text)
    for icon, lead, names, states, source in _ALIKE.findall(text):
        states = states.replace("keeps failing", "keeps failing, up for now")
        lines += [(icon, lead + name, f"{name}{states} · ", "since", source) for name in names.split(", ")]
    return dict(_state(*found, usual) for found in lines)


def read(text):
    """The text, then a line `source: name — state` for each incident in it."""
    return "\n".join([text, *(f"{source}: {name} — {state}" for (source, name), state in states_in(text).items())])


def _state(icon, heading, segments, when, source, usual):
    segments = segments.split(" · ")[:-1]
    if icon not in _SEVERITIES:
        ending, _, subject = heading.partition(": ")
        state = next((state for words, state in _ENDINGS.items() if ending.startswith(words)), "ended")
        return (source or usual, re.split(r" on | \(", subject)[0]), state
    hushed = "".join(f", {word}" for word in ("acknowledged", "snoozed") if word in segments)
    failing = "keeps failing, up for now" in segments
    names = [each for each in segments if each not in (*Severity, "warning", "acknowledged", "snoozed")]
    name = names[0] if len(names) > failing else _LEAD.sub("", heading, count=1).split()[0]
    state = f"open{' again' * when.startswith('again')}, {_SEVERITIES[icon]}{hushed}"
    return (source or usual, name), f"keeps failing, {_SEVERITIES[icon]}{hushed}, up for now" if failing else state
