"""Turns categories into receipts, batches, nudges and work for the agent. No I/O but reads.

- A mention or a person's DM is handed on at once, marked so that no model sees it.
- Whatever no rule and no model has called noise is at least fyi.
- It writes no aggregate but its own, so a flood of chatter cannot make another decider lose a race.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import assert_never

from msgspec.structs import replace

from config.platforms import traits_of
from config.settings import Settings
from policy.decisions import DecisionBuilder, joined
from policy.stage import Hold
from policy.triage import relaying
from policy.triage.rules import by_rule
from protocols.aggregates import Aggregate, AggregateDeadline
from protocols.events import Action, Draft, Event, TriageInput, Verb, new_flow_id
from protocols.judgment import Turn
from protocols.record import GATEWAY
from protocols.text import plural
from protocols.triage import FROM_BOTS, TOP_LEVEL, Category, ChannelMessage, Noted, OwnerAct, Passed, Shelved, Triaged
from stream.views.chatter import answered, awaits_sending, passed_before, read_preferences
from stream.views.reader import Views

Heard = Event[ChannelMessage]

_LOOK_AGAIN = timedelta(minutes=1)


def by_kind(inputs: list[Event[TriageInput]]) -> tuple[list[Heard], list[Event[AggregateDeadline]]]:
    heard, deadlines = [], []
    for event in inputs:
        match payload := event.payload:
            case ChannelMessage():
                heard.append(event.carrying(payload))
            case AggregateDeadline():
                deadlines.append(event.carrying(payload))
            case _:
                assert_never(payload)
    return heard, deadlines


class Sorter:
    def __init__(
        self, views: Views, settings: Settings, now: datetime, catching_up: Callable[[str], bool] = lambda _: False
    ) -> None:
        """`catching_up` says of a platform that an answer of the owner's there may not be stored yet."""
        self._views, self._settings, self._now, self._catching_up = views, settings, now, catching_up
        self._builder = DecisionBuilder(views, settings, now, "triage")
        self.classified: list[tuple[Heard, Triaged]] = []
        self._told: dict[tuple[str, str], bool] = {}
        self._shelved: dict[tuple[str, str], Shelved] = {}
        self._passed: list[Passed] = []
        self._acts: list[OwnerAct] = []

    def drafts(self) -> list[Draft]:
        noted = Noted(tuple(self._shelved.values()), tuple(self._passed), tuple(self._acts))
        return self._builder.receipts.drafts() + [Draft(GATEWAY, new_flow_id(), noted)] * (noted != Noted())

    # Messages

    def sort(self, heard: Sequence[Heard], *, no_model: str | None) -> None:
        """`no_model` says why nothing can be batched for one."""
        taught = read_preferences(self._views)
        if edits := [event.payload for event in heard if event.payload.kind == "edit"]:
            self._told = passed_before(self._views, edits)
        for event in heard:
            message = event.payload
            if message.by_owner or message.kind == "reaction":
                self._acts += _acts(message)
                self._record(event, "observe", "the owner's own: it settles any nudge in its conversation")
                continue
            verdict = self._told_already(message) or by_rule(message, self._settings.triage, taught)
            if verdict is None and no_model is None:
                self._batch(event)
            else:
                self._decide(event, verdict or Triaged("fyi", f"no rule fits, and {no_model}"))

    def _decide(self, event: Heard, verdict: Triaged) -> None:
        message, nudge, reason = event.payload, self._settings.nudge, f"{verdict.category}: {verdict.why}"
        if verdict.category in ("noise", "fyi"):
            self._record(event, "drop" if verdict.category == "noise" else "observe", reason)
            self._note(event, verdict)
            return
        if message.personal and nudge.enabled:
            key = f"nudge/{message.place}/{message.conversation}"
            how = Hold("nudge", key, self._now + timedelta(minutes=nudge.mention_timeout_m), shared=True)
            held, action = self._joining(event, how, self._builder.open_aggregate(key))
            only = "; its nudge is its only ping" * nudge.only
            self._builder.record(event, "route", reason + only, action, aggregate=held, joined=True)
        else:
            self._builder.record(event, "route", reason)
        self._note(event, verdict)
        if not (message.personal and nudge.only):
            # Channel text may reach a model, the agent's included, only where the owner has set one for triage.
            private = message.personal or verdict.always or not self._settings.triage.model
            self._builder.receipts.derive(relaying.relay([event], private=private))

    def _batch(self, event: Heard) -> None:
        message, debounce = event.payload, self._settings.triage.debounce
        key = f"batch/{message.place}/{message.thread or ''}"
        window = timedelta(seconds=debounce.thread_window_s if message.thread else debounce.channel_window_s)
        batch = self._builder.open_aggregate(key)
        # One whose time has come may already be with the model.
        batch = batch if batch and batch.deadline > self._now else None
        batch, action = self._joining(event, Hold("batch", key, self._now + window, shared=True), batch)
        if batch.size >= debounce.max_batch_size:
            batch = replace(batch, deadline=self._now)
        reason = "no rule fits: batched for the model"
        self._builder.record(event, "aggregate", reason, action, alike=(batch.id, action), aggregate=batch, joined=True)

    def _joining(self, event: Heard, how: Hold, held: Aggregate | None) -> tuple[Aggregate, Action]:
        if held and not held.full:
            return joined(held, event, critical=False), "join"
        return joined(self._builder.new_aggregate(event, how), event, critical=False), "open"

    def _told_already(self, message: ChannelMessage) -> Triaged | None:
        """Mending a typo must not ping again, but adding a mention must."""
        as_personal = self._told.get((message.place, message.message_id))
        if as_personal is None or (message.personal and not as_personal):
            return None
        return Triaged("fyi", "it was passed on in another version")

    def _record(self, event: Heard, verb: Verb, reason: str) -> None:
        self._builder.record(event, verb, reason, alike=reason)

    def _note(self, event: Heard, verdict: Triaged, *, by_model: bool = False) -> None:
        message, place = event.payload, event.payload.place
        self.classified.append((event, verdict))
        self._builder.receipts.derive(Draft(event.source, event.flow_id, verdict))
        if verdict.category in ("noise", "fyi"):
            # Noise is only counted, so it needs no row for each thread.
            key = place, (message.thread or "") if verdict.category == "fyi" else ""
            if message.by_bot and message.personal:
                key = FROM_BOTS, f"{place}/{message.conversation}"
            shelf = self._shelved.get(key) or Shelved(*key, message.where)
            if verdict.category == "noise":
                self._shelved[key] = replace(shelf, noise=shelf.noise + 1)
            else:
                self._shelved[key] = replace(shelf, fyi=shelf.fyi + 1, newest=event.sequence, by_model=by_model)
        else:
            self._told[place, message.message_id] = message.personal
            self._passed.append(
                Passed(
                    event.sequence,
                    place,
                    message.message_id,
                    message.conversation,
                    threaded=message.thread is not None,
                    personal=message.personal,
                    sent_at=message.sent_at,
                )
            )

    # Deadlines

    def members_due(self, event: Event[AggregateDeadline]) -> list[Heard]:
        """A due batch's members, for `close_batch`. Any other deadline is decided here, and gives none."""
        held = self._builder.aggregate(event.payload.aggregate)
        if held is None or held.closed_at:
            self._builder.record(event, "observe", "it is already closed")
            return []
        members = self._views.member_events(held.id)
        if held.reason == "batch":
            return members
        self._nudge(event, held, members)
        return []

    def close_batch(
        self, event: Event[AggregateDeadline], categories: Mapping[int, Category], why: str, turn: Turn | None = None
    ) -> None:
        """`why` is the reason that a member has no category, for which it is fyi."""
        members = self.members_due(event)
        if not members or (batch := self._builder.aggregate(event.payload.aggregate)) is None:
            return
        self._told = passed_before(self._views, (member.payload for member in members))
        last_edits = {member.payload.message_id: member for member in members}
        verdicts = []
        for member in members:
            category = categories.get(member.sequence)
            verdict = Triaged(category, "the model says so") if category else Triaged("fyi", why)
            if last_edits[member.payload.message_id] is not member and category == "actionable":
                verdict = Triaged("fyi", "its edit stands for it")
            verdicts.append(self._told_already(member.payload) or verdict)
        counts = [(sum(each.category == name for each in verdicts), name) for name in ("actionable", "fyi", "noise")]
        reason = ", ".join(f"{count} {name}" for count, name in counts if count) + ("" if categories else f": {why}")
        self._builder.turn = turn
        self._builder.close(event, batch, reason)
        for member, verdict in zip(members, verdicts, strict=True):
            self._note(member, verdict, by_model=member.sequence in categories)
        # One conversation is one message, however many of its lines matter.
        wanted = [each for each, verdict in zip(members, verdicts, strict=True) if verdict.category == "actionable"]
        if wanted:
            self._builder.receipts.derive(replace(relaying.relay(wanted, private=False), aggregate=batch.id))

    def _nudge(self, event: Event[AggregateDeadline], held: Aggregate, members: list[Heard]) -> None:
        builder = self._builder
        settled = answered(self._views, (member.sequence for member in members))
        if not (waiting := [member for member in members if member.sequence not in settled]):
            builder.close(event, held, "the owner has answered, so no nudge")
            return
        due = waiting[0].recorded_at + timedelta(minutes=self._settings.nudge.mention_timeout_m)
        why = "an answer may yet come in time"
        if due <= self._now and self._catching_up(platform := waiting[0].payload.platform):
            due, why = self._now + _LOOK_AGAIN, f"the {platform} listener is behind, and may yet bring an answer"
        if due > self._now:
            # The scheduler fires each deadline once, so it must not stay the same.
            builder.extend(event, held, due + due.resolution * (due == held.deadline), why)
        elif awaits_sending(self._views, waiting[0].flow_id):
            builder.close(event, held, "its own ping is still to come, so no nudge")
        else:
            builder.close(event, held, f"{plural(len(waiting), 'message')} with no answer")
            builder.receipts.derive(replace(relaying.nudge(waiting, self._now), aggregate=held.id))


def _acts(message: ChannelMessage) -> list[OwnerAct]:
    """What the owner has answered by this. To edit an old message is not to answer."""
    if not message.by_owner or message.kind == "edit":
        return []
    answered = [message.reply_to, "" if message.direct else message.thread]
    if message.kind == "reaction":
        answered.append(message.message_id)
    elif traits_of(message.platform).answers_in_channel and not message.thread:
        # Elsewhere, a message outside the thread is as likely another subject.
        answered.append(TOP_LEVEL)
    return [OwnerAct(message.place, each, message.sent_at) for each in answered if each is not None]
