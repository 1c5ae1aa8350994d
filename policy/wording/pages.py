"""Lays out a whole message: one item, several gathered, or the digest.

A gathered message fits a phone's screen, 15 lines and 1,000 characters, and so does every edit of it. What does not
fit is summed up, and the whole list is a file or a link.
"""

from datetime import datetime

from msgspec.structs import replace

from config.settings import Settings
from policy.wording import items as wording
from policy.wording import summary
from policy.wording.contents import Contents, Item
from policy.wording.digest import agents_note, digest_page
from policy.wording.items import Style
from protocols.deliveries import Button, Page
from protocols.inbound import INCIDENT_BUTTONS, SILENCE_BUTTON, button_data
from protocols.messages import Severity
from protocols.text import clip, one_line, plural, span, utf16_length

FALLBACK = "⚠️ fallback: "
_LONGEST_BEFORE_STATE = 1000
# Four lines and 200 characters are left for footers: its files, and that it is late, came by another platform, or may
# be a repeat.
_LINES, GATHERED_ROOM = 11, 800
_LOG_HEAD, _LOG_TAIL = 4, 8


def compose(contents: Contents, settings: Settings, room: int, now: datetime) -> Page:
    """`room` is what one message holds. Whatever may need editing later is kept within it."""
    style = Style(settings, contents.aggregate.closed_at or now)
    page = _raw(contents, style, room) if contents.aggregate.raw else _page(contents, style, room)
    if news := contents.aggregate.news:
        # A critical keeps the first line.
        lines = [page.heading, news] if contents.aggregate.critical else [f"📈 {news}", page.heading]
        page = replace(page, heading=lines[0], body="\n".join(filter(None, (lines[1], page.body))))
    elif note := contents.aggregate.note:
        page = replace(page, body=f"{page.body}\n{note}")
    outcome = contents.aggregate.outcome
    return replace(page, body=f"{page.body}\n{outcome}") if outcome else page


def buttons(contents: Contents, *, in_chat: bool = True) -> tuple[Button, ...]:
    aggregate = contents.aggregate
    if aggregate.reason == "ask" and not aggregate.closed_at:
        labels = {str(index): choice for index, choice in enumerate(contents.items[0].message.choices)}
    else:
        is_open = any(item.is_open for item in contents.items)
        on_incident = INCIDENT_BUTTONS | (SILENCE_BUTTON if in_chat else {})
        labels = on_incident if is_open and contents.digest is None else dict(contents.offers)
        if any(item.acknowledged is False for item in contents.items) and contents.digest is None:
            labels = {"ack": INCIDENT_BUTTONS["ack"], **labels}
    data = {action: button_data(aggregate, action, contents.seen * (action in INCIDENT_BUTTONS)) for action in labels}
    return tuple(Button(one_line(label, 70), data[action]) for action, label in labels.items())


def _raw(contents: Contents, style: Style, room: int) -> Page:
    if len(contents.items) == 1 and contents.digest is None:
        return _verbatim(contents.items[0], style)
    contents = contents._replace(aggregate=replace(contents.aggregate, words=None))
    page = _page(contents, style, room - len(FALLBACK))
    return replace(page, heading=FALLBACK + page.heading)


def _verbatim(item: Item, style: Style) -> Page:
    """The sender's text first and untouched. Its facts, who sent it, and an incident's real state follow."""
    message = item.closing or item.message
    choices = f"Choices: {' / '.join(message.choices)}" if message.choices else None
    facts = wording.facts(message)
    whose = wording.line(item, style) if item.incident else f"— {wording.heading(item, style, quoting=False)}"
    if item.incident and (item.closing or len(message.text) > _LONGEST_BEFORE_STATE):
        # The state must be where a glance finds it, and a resolution often repeats the words of the outage.
        return Page(FALLBACK + whose, "\n".join(filter(None, (message.text, facts, message.url))))
    return Page("", "\n".join(filter(None, (FALLBACK + message.text, facts, choices, message.url, whose))))


def _page(contents: Contents, style: Style, room: int) -> Page:
    aggregate, items = contents.aggregate, contents.items
    if contents.digest is not None:
        return digest_page(contents, contents.digest, style, room)
    if aggregate.reason == "reply":
        return Page(one_line(items[0].message.title or "", 200), items[0].message.text)
    if len(items) == 1:
        return _single(contents, items[0], style)
    style = style._replace(with_source=any(item.source != aggregate.source for item in items))
    room = min(room, GATHERED_ROOM) - utf16_length(aggregate.news or aggregate.note or "")
    return (_summed_up if aggregate.words else _gathered)(contents, style, room)


def _single(contents: Contents, item: Item, style: Style) -> Page:
    words = contents.aggregate.words
    if words and not item.incident:
        item = item._replace(message=replace(item.message, text=words, evidence=None))
    note = agents_note(item.note or words) if item.incident else None
    body = "\n".join(filter(None, (wording.body(item, style), note)))
    page, lines = Page(wording.heading(item, style), body), body.split("\n")
    if len(lines) <= wording.LONG_LOG or not contents.aggregate.traits.held or not contents.takes_file:
        return page
    # A log says what ran at its start, and why it failed at its end.
    gap = f"… {len(lines) - _LOG_HEAD - _LOG_TAIL:,} more lines are in the attached file …"
    shown = [clip(line, 300) for line in (*lines[:_LOG_HEAD], gap, *lines[-_LOG_TAIL:])]
    return replace(page, body="\n".join(shown), attachment=body)


def _tally(contents: Contents, style: Style) -> str:
    """Such as "During quiet hours: 3 alerts and 2 messages, 1 critical"."""
    aggregate, items = contents.aggregate, contents.items
    alerts = sum(item.incident is not None for item in items)
    amounts = ((alerts, "alert"), (len(items) - alerts, "message"))
    what = " and ".join(plural(count, noun) for count, noun in amounts if count) + summary.criticals_among(items, style)
    if aggregate.words:
        return f"{one_line(', '.join(dict.fromkeys(item.source for item in items)), 100)}: {what}"
    if aggregate.reason == "catch-up":
        start = wording.local_time(aggregate.opened_at, style.settings)
        return f"Catch-up after a gap of {span(style.now - aggregate.opened_at)} from {start}: {what}"
    return f"{aggregate.traits.heading.format(source=one_line(aggregate.source, 60))}: {what}"


def _gathered(contents: Contents, style: Style, room: int) -> Page:
    items, tally = summary.worst_first(contents.items, style), _tally(contents, style)
    aggregate, worst = contents.aggregate, items[0]
    # What the owner had held says so first. Anything else leads with the worst of it.
    if aggregate.reason == "catch-up":
        leads, footer = worst.is_open or wording.severity_of(worst, style).rank > Severity.NORMAL.rank, tally
    else:
        leads = not aggregate.traits.by_stage and worst.incident is not None
        footer = "" if style.with_source else f"From {one_line(aggregate.source, 60)}"
    room -= max(utf16_length(tally), utf16_length(footer)) + 1
    lines, whole = _listed(contents, items, style, _most_lines(contents) - 1, room, leads=leads)
    if not leads or lines[0].startswith("…"):
        return Page(tally, "\n".join(lines), whole)
    return Page(lines[0].removeprefix("• "), "\n".join(filter(None, (*lines[1:], footer))), whole)


def _most_lines(contents: Contents) -> int:
    return _LINES - bool(contents.aggregate.news or contents.aggregate.note)


def _listed(
    contents: Contents, items: list[Item], style: Style, most: int, room: int, *, leads: bool = False
) -> tuple[list[str], str | None]:
    """The lines to show, and the whole list if they leave something out and it goes as a file."""
    whole, rows = "\n".join(wording.entry(item, style) for item in items), summary.rows(items, style)
    # A short list needs no file. If it begins with several that are alike, their sum still leads.
    short = f"{rows[0].text}\n{whole}" if rows[0].items[1:] and rows[0].items[0].incident else whole
    if short.count("\n") < most and utf16_length(short) <= room:
        return short.split("\n"), None
    url = style.settings.public_url
    where = f"{url}/" if url else "in the attached file" if contents.takes_file else "`hushgate open`"
    pointer = f"All of it: {where}"
    lines = summary.fit(rows, style, most - 1 - leads, room - utf16_length(pointer) - 1)
    if leads and len(rows[0].items) == 1 and rows[0].items[0].incident and lines[0] == rows[0].text:
        heading = wording.heading(rows[0].items[0], style)
        lines[:1] = heading, lines[0][len(heading) :].removeprefix(" · ")
    return [*lines, pointer], None if url else whole


def _summed_up(contents: Contents, style: Style, room: int) -> Page:
    """The model's words stand for the plain messages. Incidents keep the lines that code writes."""
    heading, said, items = _tally(contents, style), contents.aggregate.words or "", contents.items
    incidents = summary.worst_first((item for item in items if item.incident), style)
    room -= utf16_length(heading) + 1
    words = agents_note(said) or "" if incidents else said
    share = room // 3 if incidents else room
    cut = utf16_length(words) > share or words.count("\n") > _LINES - 5
    lines = [one_line(words, share // 2 if utf16_length(words) > len(words) else share)] if cut else words.split("\n")
    for link in list(dict.fromkeys(item.message.url for item in items if item.message.url and not item.incident))[:3]:
        if utf16_length("\n".join([*lines, link])) <= (room // 2 if incidents else room):
            lines.append(link)
    whole = None
    if incidents:
        most, left = _most_lines(contents) - 1 - len(lines), room - utf16_length("\n".join(lines)) - 1
        listed, whole = _listed(contents, incidents, style._replace(with_source=True), most, left)
        lines = listed + lines
    return Page(heading, "\n".join(lines), "\n\n".join(filter(None, (whole, words * cut))) or None)
