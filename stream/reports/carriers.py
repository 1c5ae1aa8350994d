"""What became of an input that joined an outgoing message, judged by what the platforms confirmed.

A receipt only says what was planned. The message may since have been held again, merged, sent without this member, or
sent before it joined. So this reads the member's present message, and that message's deliveries and edits.
"""

from datetime import datetime, timedelta
from functools import cache, partial
from typing import NamedTuple

from protocols.aggregates import Aggregate
from protocols.deliveries import CatchUp, Delivery, DeliveryEdited, DeliverySkipped, PartConfirmed
from protocols.events import KINDS, Decision, Event
from protocols.incidents import Notice
from protocols.messages import Message
from protocols.story import plain_reason
from protocols.text import as_time, one_line
from protocols.triage import Relayed
from protocols.verdicts import Fate, fault_cause, platform_name
from stream.reports.queries import last_failure
from stream.views import queue
from stream.views.reader import Views

_LATE = timedelta(minutes=1)
_MOMENT = timedelta(seconds=2)
_NO_EDIT = "the message that it joined could not be edited"
_HEAD_OF_QUEUE = 20
_CAUSES = {
    "burst": "a burst of messages from its source",
    "storm": "a burst of messages from many sources",
    "catch-up": "a time when nothing could be sent",
    "quiet-hours": "quiet hours",
    "muted": "your mute",
    "snoozed": "your snooze",
    "group": "the model's wait for related messages",
    "not-before": "the time that its sender set",
}
"""By the reason of a hold, for receipts that name no cause. A new stage names its own: see `Hold.cause`."""


class Sent(NamedTuple):
    delivery: Delivery
    at: datetime
    as_of: int
    """It shows what had been decided by this sequence. The delivery's own moves on with each edit."""
    omitted: frozenset[int]


class Carriers:
    """Reads each message once, however many of its members are asked about."""

    def __init__(self, views: Views, now: datetime) -> None:
        self.views, self.now = views, now
        self.aggregate = cache(views.aggregate)
        self.sent = cache(self._sent)
        self._deliveries = cache(views.deliveries_of)
        self._failure = cache(partial(last_failure, views))
        self._doubted = cache(self._read_doubt)
        self._jam = cache(self._read_jam)
        self._event = cache(lambda sequence: next(iter(views.events([sequence])), None))

    def receipt(self, input_: int) -> Event[Decision] | None:
        sequence = self.views.value("SELECT receipt FROM receipts WHERE input = ?", input_)
        return self._event(sequence) if sequence else None

    def message_of(self, input_: int) -> Aggregate | None:
        id_ = self.views.value("SELECT aggregate FROM members WHERE input = ?", input_)
        return self.aggregate(id_) if id_ else None

    def of_member(self, event: Event, receipt: Event[Decision], message: Aggregate) -> Fate:
        hold = self.hold(receipt, message)
        if sent := self.sent(message.id):
            if event.sequence in sent.omitted:
                return self._left_out(event, message, hold)
            if receipt.sequence > sent.as_of:
                edit = self.edit(message.id, receipt.sequence) or Fate("not-told", remark=_NO_EDIT)
                return edit._replace(cause=edit.cause or receipt.payload.cause)
            waited = sent.at - receipt.recorded_at > _MOMENT
            return self.of_message(message, hold if waited else Fate("waiting"), receipt.payload.aggregate)
        if self._expired(event, message):
            return self._left_out(event, message, hold)
        fate = self.of_message(message, hold)
        if fate.outcome == "not-told" and message.closed_at and self._deliveries(message.id):
            return self._left_out(event, message, hold, fate.remark)
        return fate

    def of_message(self, message: Aggregate, hold: Fate, first: Aggregate | None = None) -> Fate:
        """`first` is the message that a member joined, if this one has taken its place."""
        deliveries = self._deliveries(message.id)
        if sent := self.sent(message.id):
            return self._told(message, sent, hold, first)
        if queued := next((each for each in deliveries if each.state == "queued"), None):
            return self._in_queue(queued)
        if deliveries:
            skipped = self._first(message.id, DeliverySkipped)
            return Fate("not-told", remark=skipped.payload.reason if skipped else None)
        if message.closed_at:
            return Fate("not-told", remark=_ending(message))
        if message.traits.sent_while_open:
            return Fate("waiting", remark="it is not sent by itself, and waits among the questions on the page")
        if message.reason == "digest":
            return hold._replace(remark=f"it waits for the digest at {as_time(message.deadline, self.now)}")
        # A hold that outlasts its deadline is only looked at again then.
        until, later = message.deadline if message.deadline > self.now else None, (message.key or "").endswith("/later")
        return hold._replace(until=until, may_last=later)

    def hold(self, receipt: Event[Decision], message: Aggregate) -> Fate:
        """The last thing that made it wait. A message that only took it along is no cause."""
        moved = receipt.payload.aggregate is None or receipt.payload.aggregate.id != message.id
        opening = self.receipt(message.id) if moved else None
        own, later = _cause_in(receipt.payload), opening and _cause_in(opening.payload)
        return Fate("waiting", cause=(later if message.traits.by_stage else None) or own)

    def edit(self, aggregate: int, after: int) -> Fate | None:
        """The edit that shows what was decided at this sequence. None if there was none, and none is to come."""
        if (sent := self.sent(aggregate)) is None:
            return None
        made = f"json_extract(body, '$.payload.asOf') >= {after}"
        if edit := self._first(aggregate, DeliveryEdited, after, made):
            done = edit.payload
            outcome = Fate("edited" if done.correction is None else "told", edit.recorded_at, done.platform)
            return None if done.error else outcome._replace(as_of=done.as_of)
        fate = self._jam(sent.delivery.platforms[0]) or Fate("waiting")
        return fate._replace(remark="its message is still to be edited")

    def digest_after(self, sequence: int) -> Fate:
        """The digest that was open at this point of the stream."""
        sql = "SELECT max(id) FROM aggregates WHERE key = 'digest' AND open = ? AND id <= ?"
        ids = [id_ for is_open in (0, 1) if (id_ := self.views.value(sql, is_open, sequence))]
        digest = self.aggregate(max(ids)) if ids else None
        return self.of_message(digest, Fate("waiting")) if digest else Fate("not-told")

    def _told(self, message: Aggregate, sent: Sent, hold: Fate, first: Aggregate | None) -> Fate:
        delivery, cause = sent.delivery, hold.cause
        platform = delivery.platforms[0]
        if delivery.unfetched:
            return Fate("failing", sent.at, platform, delivery.silent, as_of=sent.as_of)
        if message.reason == "digest" and not delivery.set_aside:
            return Fate("digest", sent.at, platform, delivery.silent, cause, as_of=sent.as_of)
        if delivery.fetched_late_at:
            cause = "a phone that was out of reach"
        elif sent.at - delivery.due_at > _LATE:
            suspects = message.id, first and first.id, self._first_merged(message.id)
            failures = (self._failure(each, sent.as_of) for each in suspects if each)
            otherwise = cause or f"the queue to {platform_name(platform)}"
            cause = next((fault_cause(each.fault, each.platform) for each in failures if each), otherwise)
        why = delivery.set_aside and one_line(delivery.set_aside, 200)
        fate = Fate("set-aside" if why else "told", sent.at, platform, delivery.silent, cause)
        return fate._replace(remark=why, as_of=sent.as_of, in_doubt=self._doubted(message.id))

    def _first_merged(self, catch_up: int) -> int | None:
        """The message at the head of the queue that a catch-up replaced. Only that one was being tried."""
        merged = self._event(catch_up)
        if merged is None or not isinstance(merged.payload, CatchUp):
            return None
        sql = "SELECT aggregate FROM deliveries WHERE id = ?"
        found: int | None = self.views.value(sql, merged.payload.replaces[0])
        return found

    def _in_queue(self, delivery: Delivery) -> Fate:
        platform = delivery.platforms[0]
        # The failure of the message that is being tried is newer than this one's own, unless this one was refused.
        fate = None if delivery.rejections else self._jam(platform)
        fate = fate or (self._failing(delivery) if delivery.error else None)
        return fate or Fate("waiting", platform=platform, remark=f"it is on its way to {platform_name(platform)}")

    def _read_jam(self, platform: str) -> Fate | None:
        """The failure that blocks a platform. Only a queue's head is tried, so the rest have none of their own."""
        sql = f"SELECT state FROM deliveries WHERE status = 'queued' AND platform = ? ORDER BY {queue.ORDER} LIMIT ?"
        head = self.views.states(Delivery, sql, platform, _HEAD_OF_QUEUE)
        return next((self._failing(each) for each in head if each.error and not each.not_before), None)

    def _failing(self, delivery: Delivery) -> Fate | None:
        failure = self._failure(delivery.aggregate, self.views.head(), delivery.id)
        if failure is None:
            return None
        return Fate("failing", platform=failure.platform, cause=fault_cause(failure.fault, failure.platform))

    def _expired(self, event: Event, message: Aggregate) -> bool:
        # The time that the burst gate holds an urgent message does not count towards its expiry.
        gated = message.traits.gathers and (message.critical or message.high)
        return isinstance(event.payload, Message) and event.payload.expired(self.now) and not gated

    def _left_out(self, event: Event, message: Aggregate, hold: Fate, otherwise: str | None = None) -> Fate:
        payload, cause = event.payload, hold.cause
        deliveries = self._deliveries(message.id)
        if not cause and deliveries and (failure := self._failure(message.id, self.views.head())):
            cause = fault_cause(failure.fault, failure.platform)
        remark = _ending(message) or otherwise
        if type(payload) is Notice:
            remark = "it was no longer news by the time it could be sent"
        elif type(payload) is Relayed:
            remark = "you had answered by the time it could be sent"
        elif isinstance(payload, Message) and payload.expires_at and payload.expired(self.now):
            cause = cause or ("the wait for the digest" if message.reason == "digest" else None)
            remark = _ending(message) or expired(payload.expires_at, self.now)
        elif getattr(payload, "reminder", None):
            remark = "you had acknowledged it, or the message showed it already"
        return Fate("not-told", cause=cause, remark=remark, in_doubt=self._doubted(message.id))

    def _read_doubt(self, aggregate: int) -> bool:
        """Whether an attempt that was never confirmed may have arrived, saying what was true then."""
        sent = self.sent(aggregate)
        sql = """SELECT total(CASE json_extract(body, '$.kind') WHEN 'delivery.attempted' THEN 1
                     WHEN 'delivery.failed' THEN -(json_extract(body, '$.payload.inDoubt') IS NULL) END) > 0
                     OR max(json_extract(body, '$.payload.inDoubt'))
                 FROM events WHERE aggregate = ? AND sequence <= ?"""
        deliveries = self._deliveries(aggregate)
        if any(each.maybe_elsewhere for each in deliveries):
            return True
        since = min((each.id for each in deliveries), default=None)
        before = sent.as_of if sent else self.views.head()
        return since is not None and bool(self.views.value(f"{sql} AND sequence > ?", aggregate, before, since))

    def _sent(self, aggregate: int) -> Sent | None:
        """The copy that reached the owner first."""
        copies = []
        for delivery in (each for each in self._deliveries(aggregate) if each.posted):
            sql = """SELECT body FROM events WHERE aggregate = ?1 AND sequence > ?2
                     AND json_extract(body, '$.payload.delivery') = ?2 AND json_extract(body, '$.payload.platform') = ?3
                     AND json_extract(body, '$.payload.rendering') IS NOT NULL ORDER BY sequence LIMIT 1"""
            for part in self.views.select_events(sql, aggregate, delivery.id, delivery.platforms[0]):
                if isinstance(part.payload, PartConfirmed) and (rendering := part.payload.rendering):
                    at = delivery.fetched_late_at or part.recorded_at
                    copies.append(Sent(delivery, at, rendering.as_of, frozenset(rendering.omitted)))
        return min(copies, key=lambda sent: (sent.delivery.unfetched, sent.at), default=None)

    def _first[P](self, aggregate: int, kind: type[P], after: int = 0, where: str = "true") -> Event[P] | None:
        sql = f"""SELECT body FROM events WHERE aggregate = ? AND sequence > ? AND json_extract(body, '$.kind') = ?
                  AND {where} ORDER BY sequence"""
        return self.views.first_event(sql, aggregate, after, KINDS[kind])


def expired(at: datetime, now: datetime) -> str:
    return f"it expired at {as_time(at, now)}, before it could be sent"


def _cause_in(decision: Decision) -> str | None:
    held = decision.aggregate
    if decision.cause or held is None:
        return decision.cause
    unnamed = f"a hold ({plain_reason(decision.reason)})" if held.traits.by_stage else None
    return _CAUSES.get(held.reason, unnamed)


def _ending(message: Aggregate) -> str | None:
    """For a question, whose outcome is a sign and then a word such as "Answered"."""
    word = message.outcome and message.outcome.split()[1].strip(":,").lower()
    return word and f"it {'expired' if word == 'expired' else f'was {word}'} before it was sent"
