"""Lays out a whole message: one item, several gathered, or the digest."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec.structs import replace

from config.settings import Settings
from policy.wording import chatter
from policy.wording import items as wording
from policy.wording.contents import Contents, Item
from protocols.deliveries import Button, Page
from protocols.inbound import INCIDENT_BUTTONS, button_data
from protocols.incidents import Incident
from protocols.messages import Severity
from protocols.text import one_line, plural, span, utf16_length
from stream.reports.digest import DigestFacts

FALLBACK = "⚠️ fallback: "
_LONGEST_BEFORE_STATE = 1000
Sections = list[tuple[str, list[str]]]


def compose(contents: Contents, settings: Settings, room: int, now: datetime) -> Page:
    """`room` is what one message holds. Whatever may need editing later is kept within it."""
    page = _raw(contents, settings, room, now) if contents.aggregate.raw else _page(contents, settings, room, now)
    outcome = contents.aggregate.outcome
    return replace(page, body=f"{page.body}\n{outcome}") if outcome else page


def buttons(contents: Contents) -> tuple[Button, ...]:
    aggregate = contents.aggregate
    if aggregate.reason == "ask" and not aggregate.closed_at:
        labels = {str(index): choice for index, choice in enumerate(contents.items[0].message.choices)}
    else:
        is_open = any(item.incident and item.incident.displayed.status == "open" for item in contents.items)
        labels = INCIDENT_BUTTONS if is_open and contents.digest is None else dict(contents.offers)
    return tuple(Button(one_line(label, 70), button_data(aggregate, action)) for action, label in labels.items())


def _raw(contents: Contents, settings: Settings, room: int, now: datetime) -> Page:
    if len(contents.items) == 1 and contents.digest is None:
        return _verbatim(contents.items[0], settings)
    contents = contents._replace(aggregate=replace(contents.aggregate, words=None))
    page = _page(contents, settings, room - len(FALLBACK), now)
    return replace(page, heading=FALLBACK + page.heading)


def _verbatim(item: Item, settings: Settings) -> Page:
    """The sender's text first and untouched. Its facts, who sent it, and an incident's real state follow."""
    message = item.closing or item.message
    choices = f"Choices: {' / '.join(message.choices)}" if message.choices else None
    facts = wording.facts(message)
    whose = ("" if item.incident else "— ") + wording.heading(item, settings)
    if item.incident and len(message.text) > _LONGEST_BEFORE_STATE:
        # The state must be in the first part, where a glance finds it.
        return Page(FALLBACK + whose, "\n".join(filter(None, (message.text, facts, message.url))))
    return Page("", "\n".join(filter(None, (FALLBACK + message.text, facts, choices, message.url, whose))))


def _page(contents: Contents, settings: Settings, room: int, now: datetime) -> Page:
    aggregate, items = contents.aggregate, contents.items
    if contents.digest is not None:
        return _digest(contents, contents.digest, settings, room, now)
    if aggregate.reason == "reply":
        return Page(one_line(items[0].message.title or "", 200), items[0].message.text)
    if len(items) == 1:
        item = items[0]
        if aggregate.words and not item.incident:
            item = item._replace(message=replace(item.message, text=aggregate.words, evidence=None))
        note = _note(item.note or aggregate.words) if item.incident else None
        return Page(wording.heading(item, settings), "\n".join(filter(None, (wording.body(item, settings), note))))

    incidents = [item.incident for item in items if item.incident]
    amounts = ((len(incidents), "condition"), (len(items) - len(incidents), "message"))
    what = " and ".join(plural(count, noun) for count, noun in amounts if count)
    if aggregate.reason == "catch-up":
        start, end = aggregate.opened_at, aggregate.closed_at or now
        heading = f"Catch-up after a gap of {span(end - start)} from {wording.local_time(start, settings)}: {what}"
    else:
        heading = f"{aggregate.traits.heading.format(source=one_line(aggregate.source, 256))}: {what}"
    with_source = any(item.source != aggregate.source for item in items)
    if aggregate.words:
        sources = one_line(", ".join(dict.fromkeys(item.source for item in items)), 200)
        return _summed_up(f"{sources}: {what}", aggregate.words, items, settings, room)
    return _gathered(heading, items, settings, room - utf16_length(heading), with_source)


def _summed_up(heading: str, words: str, items: list[Item], settings: Settings, room: int) -> Page:
    """The model's words stand for the plain messages. Incidents keep the lines that code writes."""
    links = list(dict.fromkeys(item.message.url for item in items if item.message.url and not item.incident))[:3]
    if not (incidents := [item for item in items if item.incident]):
        return Page(heading, "\n".join([words, *links]))
    note = "\n".join([_note(words) or "", *links])
    page = _gathered(heading, incidents, settings, max(room // 2, room - utf16_length(heading + note)), True)
    return replace(page, body=f"{page.body}\n{note}")


def _note(words: str | None) -> str | None:
    """Labelled and on one line, so that it cannot pass for what code wrote."""
    return words and f"Agent's note: {one_line(words, len(words))}"


def _gathered(heading: str, items: list[Item], settings: Settings, room: int, with_source: bool) -> Page:
    """The fullest form that fits: every word, else every name, else counts by name. Criticals lead each."""
    items = sorted(items, key=lambda item: _worst_first(item, settings))
    entries = [wording.entry(item, settings, with_source=with_source) for item in items]
    whole = "\n".join(entries)
    incidents = [item.incident for item in items if item.incident]
    # With no incident in it, it needs no edit to stay true, and may run over several messages.
    if utf16_length(whole) <= (room if incidents else 3 * room):
        return Page(heading, whole)
    criticals = [item for item in items if wording.severity_of(item, settings) is Severity.CRITICAL]
    others = items[len(criticals) :]
    named = "\n".join([*_names(criticals, settings, with_source), *_names(others, settings, with_source)])
    if utf16_length(named) <= room:
        return Page(heading, named, whole)
    # Criticals may take nearly all the room. Their number is given, in case that is not enough.
    title = f"{len(criticals):,} critical:"
    lead = _fit([(title, _counts_by_name(criticals, with_source, "🔴"))], room - 80) if criticals else ""
    rest = _fit([("By name:", _counts_by_name(others, with_source))], room - utf16_length(lead)) if others else ""
    return Page(heading, "\n".join(filter(None, (lead, rest))), whole)


def _names(items: list[Item], settings: Settings, with_source: bool) -> list[str]:
    plain = (wording.entry(item, settings, with_source=with_source) for item in items if not item.incident)
    return [*_by_state([item.incident for item in items if item.incident], with_source), *plain]


def _digest(contents: Contents, facts: DigestFacts, settings: Settings, room: int, now: datetime) -> Page:
    def listed(incident: Incident) -> str:
        at = wording.local_time(incident.closed_at or incident.first_observed_at, settings)
        return f"{wording.incident_line(incident)} {'at' if incident.closed_at else 'since'} {at}{unheard(incident)}"

    def unheard(incident: Incident, separator: str = " · ") -> str:
        if (tally := facts.unheard.get(incident.key)) is None:
            return ""
        down = span(timedelta(seconds=tally.seconds_down))
        if tally.runs == 1:
            return f"{separator}down once with no ping, for {down}"
        return f"{separator}down {tally.runs:,} times with no ping, {down} in all"

    def entries(items: Iterable[Item]) -> list[str]:
        return [wording.entry(item, settings, with_source=True) for item in items]

    members = {item.incident.key for item in contents.items if item.incident}
    still_open = sorted((i for i in facts.open if i.key not in members), key=lambda i: -i.severity.rank)
    unlisted = [f"… and {facts.unlisted_open:,} more: see `hushgate incidents`"] * bool(facts.unlisted_open)
    digest, plain = contents.aggregate, [item for item in contents.items if not item.incident]
    quiet = entries(plain)
    if digest.words:
        quiet = [f"{_note(digest.words)} ({_by_source(Counter(item.source for item in plain))})"]
    closed = sorted((i for i in facts.closed if i.key not in members), key=lambda i: -i.severity.rank)
    outages = [
        *(listed(incident) for incident in closed if incident.key in facts.unheard),
        *(entries([item])[0] + unheard(item.incident, "\n    ") for item in contents.items if item.incident),
        *[f"… and {facts.unlisted_closed:,} more ended: see the page"] * bool(facts.unlisted_closed),
    ]
    ended = [incident for incident in closed if incident.key not in facts.unheard]
    if digest.dropped:
        quiet.insert(
            0, f"Dropped by the model: {sum(digest.dropped.values()):,} ({_by_source(Counter(digest.dropped))})"
        )
    pings = sum(count for _, count in facts.loudest)
    sections = [
        ("Mentions and DMs with no reply:", chatter.unanswered_lines(facts.chatter)),
        ("Waiting on you:", entries(Item(ask.source, ask.payload, ask.recorded_at) for ask in facts.asks)),
        (f"Still open ({len(still_open) + facts.unlisted_open:,}):", [*map(listed, still_open), *unlisted]),
        ("Outages that made no ping:", outages),
        ("Ended:", [listed(incident) for incident in ended if incident.status != "all-good"]),
        ("From bots, to you:", chatter.bot_lines(facts.chatter)),
        ("From your channels:", chatter.channel_lines(facts.chatter)),
        (
            "Handled quietly:",
            quiet + chatter.noise_lines(facts.chatter) + [listed(i) for i in ended if i.status == "all-good"],
        ),
        (f"{pings} pings in the past day. Loudest:", [f"• {one_line(s, 80)}: {n}" for s, n in facts.loudest[:3]]),
    ]
    sections = [section for section in sections if section[1]]
    heading = f"Digest, {wording.local_time(contents.aggregate.closed_at or now, settings)}"
    whole = "\n\n".join("\n".join([title, *lines]) for title, lines in sections)
    room -= utf16_length(heading)
    # The model was shown only some of the members, so its summary is not all that the owner gets.
    originals = "\n".join(entries(plain)) if digest.words else None
    if utf16_length(whole) <= room:
        return Page(heading, whole, originals)
    return Page(heading, _fit(sections, room), "\n\n".join(filter(None, (whole, originals))))


def _by_source(counts: Counter[str]) -> str:
    return ", ".join(f"{one_line(source, 40)} {count:,}" for source, count in counts.most_common(5))


def _worst_first(item: Item, settings: Settings) -> tuple[bool, int]:
    if item.incident:
        return item.incident.displayed.status != "open", -item.incident.severity.rank
    return False, -wording.severity_of(item, settings).rank


def _by_state(incidents: list[Incident], with_source: bool) -> list[str]:
    groups = defaultdict(list)
    for incident in incidents:
        groups[wording.state_of(incident)].append(wording.name_of(incident, with_source=with_source))
    return [f"{icon} {state} ({len(names)}): {', '.join(names)}" for (icon, state), names in groups.items()]


def _counts_by_name(items: list[Item], with_source: bool, bullet: str = "•") -> list[str]:
    counts: Counter[str] = Counter()
    for item in items:
        name = one_line(f"{item.source}: " * with_source + (item.message.title or item.message.text), 100)
        icon, state = wording.state_of(item.incident, item.closing) if item.incident else (bullet, "")
        counts[f"{icon} {name}" + f" — {state}" * bool(state)] += item.times
    return [f"{line} ({count:,})" for line, count in counts.items()]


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
