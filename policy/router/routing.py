"""What a tap, a reply or a reaction means. No I/O but reads.

- Only the owner is obeyed, and only when they address the gateway.
- An ask takes its first answer. One with choices takes only a choice, tapped or typed (see choices.py):
  never a reaction.
- A reply to a sender's message is that sender's. It is never a task for the model. With several senders, the owner
  is asked which is meant.
"""

import re
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Literal, cast

from msgspec.structs import replace

from policy.answers import send_to_flows, where_it_went
from policy.decisions import DecisionBuilder
from policy.router import acknowledging, advice, commands, feedback, silence_commands
from policy.router.choices import Chosen, read_choice
from policy.wording.commands import command_mark
from protocols.aggregates import ANSWERED, Aggregate
from protocols.events import Decision, Draft, Event, Verb, key_of
from protocols.inbound import INCIDENT_BUTTONS, Answer, Inbound, OwnerMessage, Via, button_data, sequence_in
from protocols.incidents import IncidentAction, Notice
from protocols.label_view import announces_unsent
from protocols.messages import Message
from protocols.page import PAGE, subject_of
from protocols.record import GATEWAY
from protocols.reports import Problem
from protocols.text import one_line, plural, span
from protocols.times import parse_duration, parse_time
from protocols.triage import Relayed
from stream.reports.queries import trace
from stream.views.acknowledged import can_be_acknowledged
from stream.views.excerpts import Excerpts

_WHICH = "Not passed on yet. Which sender is it for:"
_MAX_TRIES = 10
_DONE = {"ack": "Acknowledged", "snooze": "Snoozed for {}", "close": "Closed"}
_ACTION = re.compile(r"(?:(ack|close)|snooze(?:\s+(.+?))?)[.!]*")
_HOUR, _LONGEST_SNOOZE = timedelta(hours=1), timedelta(days=30)


def route(
    builder: DecisionBuilder, event: Event[Inbound], *, model: bool, problems: Callable[[], list[Problem]]
) -> None:
    inbound = event.payload
    if not inbound.by_owner:
        # A stranger's message gets no reply, which would show them that someone is here.
        builder.record(event, "drop", "not from the owner", told="Only the owner can do that. Nothing changed.")
        return
    if not inbound.addressed:
        builder.record(event, "observe", "ambient: the owner was talking to someone else")
        return
    if inbound.kind == "tap":
        (_tap_on_page if inbound.platform == PAGE else _tap)(builder, event)
        return
    target, said = _target_of(builder, inbound), inbound.text.strip()
    if inbound.kind == "message" and silence_commands.obey(builder, event, target):
        return
    command = commands.parse(inbound.text) if inbound.kind == "message" else None
    action = _ACTION.fullmatch(said.lower())
    if target and target.traits.takes_replies and inbound.kind == "message" and not (command or action):
        acknowledging.by_reply(builder, target, _notices(builder, target), inbound.platform)
    if command:
        commands.obey(builder, event, command, target, problems)
    elif not said:
        _settle(builder, event, "observe", "I can read only text.")
    elif target and target.reason == "ask":
        _answer_ask(builder, event, target, said, "reply" if inbound.kind == "message" else "reaction")
    elif target and action and _can_act_on(builder, target, action[1]):
        _act_as_told(builder, event, target, action[1] or "snooze", action[2])
    elif target and (told := _why_it_has_no_home(builder, target, inbound.platform)):
        _settle(builder, event, "observe", told, aloud=inbound.kind == "message")
    elif target and target.traits.takes_replies:
        _pass_on(builder, event, target, said)
    elif target and inbound.kind == "message" and (earlier := _awaiting_a_name(builder, target)):
        _pass_on(builder, event, earlier[0], earlier[1], name=said)
    elif inbound.kind == "reaction":
        builder.record(event, "observe", "a reaction that no sender waits for")
    elif (not target or target.reason == "reply") and (ask := _ask_offering(builder, said)):
        # It may have been typed for an earlier question, and a wrong "yes" cannot be taken back.
        question = one_line(ask.payload.text, 80)
        _settle(builder, event, "observe", f"That answered nothing. Tap a button on “{question}”, or reply to it.")
    elif not builder.settings.agent.model:
        builder.record(event, "route", "with no model, the owner is told how things stand")
        stand, mark = commands.how_things_stand(builder, problems()), command_mark(inbound.platform)
        builder.reply(event, inbound.platform, f"{stand}\n{mark}help lists what you can write.", silent=True)
    else:
        builder.record(event, "route", "the owner's own message: handed to the agent")
        if model:
            builder.reply(event, inbound.platform, "Got it, one moment.", silent=True)
        builder.receipts.derive(Draft(GATEWAY, event.flow_id, OwnerMessage(inbound.text, inbound.platform)))


def _target_of(builder: DecisionBuilder, inbound: Inbound) -> Aggregate | None:
    chat = builder.settings.platforms.chat_of(inbound.platform)
    posted = builder.views.aggregate_posted_as(inbound.platform, inbound.target, chat) if inbound.target else None
    return builder.aggregate(posted) if posted else None


def _pass_on(builder: DecisionBuilder, event: Event[Inbound], message: Aggregate, said: str, name: str = "") -> None:
    """A sender may act on a reply, so one that could be for any of several goes to none until the owner says which."""
    inbound = event.payload
    inputs = Excerpts(builder.views).member_events(message.id)
    if inputs and not (inputs := [each for each in inputs if not announces_unsent(each.payload)]):
        told = f"That answered nothing. {command_mark(inbound.platform)}questions shows them, each to be answered."
        _settle(builder, event, "observe", told, aloud=inbound.kind == "message")
        return
    sources = list(dict.fromkeys(each.source for each in inputs))
    if len(sources) > 1 and inbound.kind == "message":
        if not name:
            name, said = _addressed(said, sources)
        meant = [source for source in sources if source.casefold() == name.casefold()]
        if not (meant := meant or sources * (name.casefold() == "all")):
            listed = one_line(", ".join(sources), 300)
            _settle(builder, event, "observe", f"{_WHICH} {listed}? Reply to this with one name, or with “all”.")
            return
        inputs = [each for each in inputs if len(meant) == len(sources) or each.source in meant]
    via: Via = "reply" if inbound.kind == "message" else "reaction"
    sources = send_to_flows(builder, inputs, Answer(said, via, inbound.platform))
    _settle(builder, event, "route", where_it_went(builder, inputs, sources), aloud=via == "reply")


def _addressed(said: str, sources: list[str]) -> tuple[str, str]:
    """The name and the rest of `name: words`. With no such name, nothing and all of it."""
    for name in sorted((*sources, "all"), key=len, reverse=True):
        if said[: len(name) + 1].casefold() == f"{name}:".casefold() and (rest := said[len(name) + 1 :].strip()):
            return name, rest
    return "", said


def _awaiting_a_name(builder: DecisionBuilder, reply: Aggregate) -> tuple[Aggregate, str] | None:
    """If this message of ours asked which sender was meant: the message that the owner replied to, and their words."""
    for _ in range(_MAX_TRIES):
        events = trace(builder.views, reply.flow_id)
        if not any(type(e.payload) is Decision and (e.payload.told or "").startswith(_WHICH) for e in events):
            return None
        inbound = next(e.payload for e in events if type(e.payload) is Inbound)
        if (target := _target_of(builder, inbound)) is None:
            return None
        if target.traits.takes_replies:
            return target, inbound.text.strip()
        reply = target  # The owner mistyped the name, and was asked again.
    return None


def _tap(builder: DecisionBuilder, event: Event[Inbound]) -> None:
    # A tap's data need not be that of any button that we made.
    id_, _, action = event.payload.text.partition(":")
    *marks, action = action.split(":")
    seen = sequence_in(marks[1]) if len(marks) == 2 else 0
    target = builder.aggregate(sequence_in(id_))
    genuine = target is not None and event.payload.text == button_data(target, action, seen)
    choices = {str(n): choice for n, choice in enumerate(_choices(builder, target))} if target and genuine else {}
    if target and action in choices:
        _answer_ask(builder, event, target, choices[action], "tap")
    elif target and genuine and action in INCIDENT_BUTTONS:
        _act_on_message(builder, event, target, action, seen=seen)
    elif target and genuine and (told := silence_commands.tapped(builder, event, target, action)):
        builder.record(event, "route", told, told=told)
    elif genuine and advice.is_action(action):
        advice.tapped(builder, event, action)
    elif target and genuine and (lesson := feedback.read(builder, action)):
        builder.record(event, "route", lesson.told, told=lesson.told, edits=(target.id,))
        builder.receipts.derive(Draft(GATEWAY, event.flow_id, lesson.payload))
    else:
        _settle(builder, event, "drop", "That button no longer works.")


def _tap_on_page(builder: DecisionBuilder, event: Event[Inbound]) -> None:
    (subject, seen), said = subject_of(event.payload), event.payload.text
    stored = builder.views.events([subject]) if isinstance(subject, int) else []
    if isinstance(subject, int) and (ask := builder.aggregate(subject)) and ask.reason == "ask":
        _answer_ask(builder, event, ask, said, "tap" if _choices(builder, ask) else "reply")
    elif isinstance(subject, int) and advice.is_action(said):
        advice.tapped(builder, event, said)
    elif said == "ack" and (plain := [each for each in stored if can_be_acknowledged(each.payload)]):
        _act_on_incidents(builder, event, [], said, plain=plain)
    elif not isinstance(subject, int) and (known := builder.views.incident(subject)):
        # Its latest words stand in for a notice, on the flow that opened it.
        firing, flow, (button, _, length) = known.firing, known.flow_id, said.partition(" ")
        words = [replace(each, flow_id=flow, sequence=0) for each in builder.views.events([firing])]
        _act_on_incidents(builder, event, words, button, min(parse_duration(length) or _HOUR, _LONGEST_SNOOZE), seen)
    else:
        _settle(builder, event, "drop", "That button no longer works.")


def _why_it_has_no_home(builder: DecisionBuilder, message: Aggregate, platform: str) -> str | None:
    """To say that a reply was passed on, where nobody receives it, would leave someone waiting."""
    inputs = Excerpts(builder.views).member_events(message.id) if message.traits.takes_replies else []
    if not inputs or any(each.source != GATEWAY and not isinstance(each.payload, Relayed) for each in inputs):
        return None
    if any(isinstance(each.payload, Relayed) for each in inputs):
        return "That went to nobody: I cannot write for you there. Follow the link to reply."
    return f"That went to nobody: the message was my own. {command_mark(platform)}status shows how things stand."


def _notices(builder: DecisionBuilder, message: Aggregate) -> list[Event[Notice]]:
    return [each for each in Excerpts(builder.views).member_events(message.id) if isinstance(each.payload, Notice)]


def _can_act_on(builder: DecisionBuilder, message: Aggregate, button: str | None) -> bool:
    return bool(_notices(builder, message) or (button == "ack" and acknowledging.plain_criticals(builder, message)))


def _act_as_told(
    builder: DecisionBuilder, event: Event[Inbound], message: Aggregate, button: str, when: str | None
) -> None:
    zone, now = builder.settings.timezone.info, builder.now
    until = parse_time(re.sub(r"^(for|until|till) ", "", when), now, zone) if when else now + _HOUR
    if until and now < until <= now + _LONGEST_SNOOZE:
        _act_on_message(builder, event, message, button, until - now)
    else:
        advice = f"Write it like “snooze 8h” or “snooze until 9am”, for {span(_LONGEST_SNOOZE)} at most."
        _settle(builder, event, "observe", f"Nothing is snoozed. {advice}")


def _act_on_message(
    builder: DecisionBuilder,
    event: Event[Inbound],
    message: Aggregate,
    button: str,
    length: timedelta = _HOUR,
    seen: int = 0,
) -> None:
    plain = acknowledging.plain_criticals(builder, message) if button == "ack" else []
    as_of = seen or acknowledging.read_up_to(builder, message, event.payload.platform)
    _act_on_incidents(builder, event, _notices(builder, message), button, length, as_of, plain)


def _act_on_incidents(
    builder: DecisionBuilder,
    event: Event[Inbound],
    notices: list[Event[Notice]],
    button: str,
    length: timedelta = _HOUR,
    seen: int | None = None,
    plain: Sequence[Event[Message]] = (),
) -> None:
    action = cast(Literal["ack", "snooze", "close"], button)
    found = builder.views.incidents({key_of(notice) for notice in notices})
    still_open = [each.incident for each in found.values() if each.incident.ongoing]
    affected = [incident for incident in still_open if not (action == "ack" and incident.acknowledged)]
    shown = {key_of(each) for each in notices if seen is None or each.sequence <= seen}
    covered = [each for each in affected if each.key in shown and (seen is None or each.worsened_in <= seen)]
    unseen, affected = len(affected) - len(covered), covered
    left = f" Not {plural(unseen, 'incident')} that came or grew worse since you saw this message." * bool(unseen)
    messages = acknowledging.acknowledge(builder, list(plain))
    if not (affected or messages):
        already = "Already acknowledged." if still_open or plain else "Already closed."
        _settle(
            builder, event, "observe", "Nothing changed: there is newer news than this message." if unseen else already
        )
        return
    for incident in affected:
        request = IncidentAction(incident.anomaly_id, action, length.total_seconds(), seen)
        builder.receipts.derive(Draft(incident.source, incident.flow_id, request))
    keys = {incident.key for incident in affected}
    concerned = (notice for notice in notices if key_of(notice) in keys)
    via: Via = "tap" if event.payload.kind == "tap" else "reply"
    send_to_flows(builder, (*concerned, *messages), Answer(action, via, event.payload.platform))
    counts = ((len(affected), "incident"), (len(messages), "message"))
    what = " and ".join(plural(count, noun) for count, noun in counts if count)
    done = _DONE[action].format("an hour" if length == _HOUR else span(length))
    _settle(builder, event, "route", f"{done}: {what}.{left}")


def _answer_ask(builder: DecisionBuilder, event: Event[Inbound], ask: Aggregate, said: str, via: Via) -> None:
    choices = _choices(builder, ask)
    chosen = Chosen(said) if not choices else None if via == "reaction" else read_choice(choices, said)
    if ask.closed_at or ask.deadline <= event.recorded_at:
        _settle(builder, event, "drop", f"Too late, so nothing changed. {ask.outcome or 'It has expired.'}")
    elif chosen is None:
        _settle(builder, event, "drop", f"That is not an answer to it. Choose one of: {' / '.join(choices)}")
    else:
        answer = Answer(chosen.choice, via, event.payload.platform, chosen.comment)
        send_to_flows(builder, Excerpts(builder.views).member_events(ask.id), answer)
        outcome = f"{ANSWERED}: {one_line(' — '.join(filter(None, chosen)), 70)}"
        closed = replace(ask, closed_at=builder.now, outcome=outcome)
        # The edit of the question says so, and a further message would be noise.
        builder.record(event, "route", "it answers a question", aggregate=closed, edits=(ask.id,), told=outcome)


def _ask_offering(builder: DecisionBuilder, said: str) -> Event[Message] | None:
    return next((ask for ask in builder.views.open_asks(100) if read_choice(ask.payload.choices, said)), None)


def _choices(builder: DecisionBuilder, message: Aggregate) -> tuple[str, ...]:
    return tuple(builder.views.events([message.id])[0].payload.choices) if message.reason == "ask" else ()


def _settle(builder: DecisionBuilder, event: Event[Inbound], verb: Verb, told: str, *, aloud: bool = True) -> None:
    """A tap is answered where it was tapped, and anything else by a silent message."""
    builder.record(event, verb, told, told=told)
    if aloud and event.payload.kind != "tap":
        builder.reply(event, event.payload.platform, told, silent=True)
