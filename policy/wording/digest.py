"""Lays out the digest: what needs the owner first, then what ended, then what was handled quietly."""

from collections import Counter
from datetime import timedelta

from config.calendar import quiet_until
from policy.wording import chatter, summary
from policy.wording import items as wording
from policy.wording.contents import Contents, Item
from policy.wording.items import Style
from protocols.deliveries import Page
from protocols.incidents import Incident
from protocols.messages import Severity
from protocols.text import one_line, plural, span, utf16_length
from stream.reports.advice import OfferedAdvice
from stream.reports.digest import DigestFacts

Sections = list[tuple[str, list[str]]]
_FEW = 5
"""A section with more entries than this is summed up, and the file has them all."""


def digest_page(contents: Contents, facts: DigestFacts, style: Style, room: int) -> Page:
    still_open = [item for item in contents.listed if item.incident and item.incident.displayed.status == "open"]
    counts = (
        f"{len(still_open) + facts.unlisted_open:,} still open{summary.criticals_among(still_open, style)}"
        * bool(still_open),
        f"{plural(len(facts.asks), 'question')} for you" * bool(facts.asks),
    )
    heading = " · ".join(filter(None, (f"Digest, {wording.local_time(style.now, style.settings)}", *counts)))
    room -= utf16_length(heading)
    brief, whole = (_sections(contents, facts, still_open, style, in_full=each) for each in (False, True))
    # The model was shown only some of the members, so its summary is not all that the owner gets.
    plain = [item for item in contents.items if not item.incident]
    originals = "\n".join(wording.entry(item, style) for item in plain) if contents.aggregate.words else None
    shown = _joined(brief) + "\n\nAll of it: in the attached file" * (brief != whole and contents.takes_file)
    shown = shown if utf16_length(shown) <= room else _fit(brief, room)
    rest = None if shown == _joined(whole) else _joined(whole)
    return Page(heading, shown, "\n\n".join(filter(None, (rest, originals))) or None)


def agents_note(words: str | None) -> str | None:
    """Labelled and on one line, so that it cannot pass for what code wrote."""
    return words and f"Agent's note: {one_line(words, len(words))}"


def _sections(
    contents: Contents, facts: DigestFacts, still_open: list[Item], style: Style, *, in_full: bool
) -> Sections:
    def unheard(incident: Incident | None) -> str:
        if incident is None or (tally := facts.unheard.get(incident.key)) is None:
            return ""
        down = span(timedelta(seconds=tally.seconds_down))
        if tally.runs == 1:
            return f" · down once with no ping, for {down}"
        return f" · down {tally.runs:,} times with no ping, {down} in all"

    def one(item: Item) -> str:
        first, newline, rest = (wording.line if id(item) in listed else wording.entry)(item, style).partition("\n")
        return f"{first}{unheard(item.incident)}{newline}{rest}"

    def lines(items: list[Item]) -> list[str]:
        if in_full or len(items) <= _FEW:
            return [one(item) for item in summary.worst_first(items, style)]
        return [one(row.items[0]) if len(row.items) == 1 else row.text for row in summary.rows(items, style)]

    digest, listed = contents.aggregate, set(map(id, contents.listed))
    overnight = [item for item in contents.items if _was_held_overnight(item, style)]
    plain = [item for item in contents.items if not item.incident and not _was_held_overnight(item, style)]
    closed = [(item, each) for item in contents.listed if (each := item.incident) and each.displayed.status != "open"]
    outages = [item for item, each in closed if each.key in facts.unheard]
    outages += [item for item in contents.items if item.incident and not _was_held_overnight(item, style)]
    good = [item for item, each in closed if each.key not in facts.unheard and each.status == "all-good"]
    ended = [item for item, each in closed if each.key not in facts.unheard and each.status != "all-good"]
    quiet = lines(plain)
    if digest.words:
        quiet.insert(0, f"{agents_note(digest.words)} ({_by_source(Counter(item.source for item in plain))})")
    if dropped := Counter(digest.dropped):  # Only a digest that was begun in format 1 has these.
        quiet.insert(0, f"Dropped by the model: {dropped.total():,} ({_by_source(dropped)})")
    quiet[:0] = [
        f"Kept quiet by the {each.kind} {one_line(each.name, 80)}: {each.times:,}" for each in facts.kept_quiet
    ]
    more_open = [f"… and {facts.unlisted_open:,} more: see `hushgate incidents`"] * bool(facts.unlisted_open)
    more_ended = [f"… and {facts.unlisted_closed:,} more ended: see the page"] * bool(facts.unlisted_closed)
    asks = [wording.entry(Item(ask.source, ask.payload, ask.recorded_at), style) for ask in facts.asks]
    pings = sum(count for _, count in facts.loudest)
    sections = [
        ("Mentions and DMs with no reply:", chatter.unanswered_lines(facts.chatter)),
        ("Waiting on you:", asks),
        ("During quiet hours:", lines(overnight)),
        (f"Still open ({len(still_open) + facts.unlisted_open:,}):", lines(still_open) + more_open),
        ("Outages that made no ping:", lines(outages) + more_ended),
        ("Ended:", lines(ended)),
        ("From bots, to you:", chatter.bot_lines(facts.chatter)),
        ("From your channels:", chatter.channel_lines(facts.chatter)),
        ("Handled quietly:", quiet + chatter.noise_lines(facts.chatter) + lines(good)),
        (f"{pings} pings in the past day. Loudest:", [f"• {one_line(s, 80)}: {n}" for s, n in facts.loudest[:3]]),
        _advice(facts.advice),
    ]
    return [section for section in sections if section[1]]


def _advice(offer: OfferedAdvice | None) -> tuple[str, list[str]]:
    if offer is None:
        return "", []
    return "Advice, now applied:" if offer.applied else "Advice, for you to apply or ignore:", [offer.advice.text]


def _was_held_overnight(item: Item, style: Style) -> bool:
    severity = item.incident.severity if item.incident else wording.severity_of(item, style)
    at = (item.incident and item.incident.closed_at) or item.at
    return severity is not Severity.LOW and item.message.kind == "alert" and bool(quiet_until(style.settings, at))


def _joined(sections: Sections) -> str:
    return "\n\n".join("\n".join([title, *lines]) for title, lines in sections)


def _by_source(counts: Counter[str]) -> str:
    return ", ".join(f"{one_line(source, 40)} {count:,}" for source, count in counts.most_common(5))


def _fit(sections: Sections, room: int) -> str:
    """Gives each section an equal share of what is left, and says what only the attachment holds."""
    blocks = []
    for index, (title, lines) in enumerate(sections):
        share = room // (len(sections) - index) - 60
        kept = [title]
        for line in lines:
            share -= utf16_length(line := one_line(line, chatter.LONGEST_LINE)) + 1
            if share < len(title):
                kept.append(f"… and {len(lines) - len(kept) + 1:,} more, in the attached file")
                break
            kept.append(line)
        blocks.append("\n".join(kept))
        room -= utf16_length(blocks[-1]) + 2
    return "\n\n".join(blocks)
