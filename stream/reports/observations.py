"""What became of one report about an incident.

A report is never sent itself. The latch may ask for a ping, now or much later, and that ping says how the incident
stands as it goes out. So a report was told if the incident's next ping said what the report says. If not, the state in
its receipt gives the cause, and an edit may have shown it.
"""

from datetime import datetime, timedelta
from functools import cached_property

from protocols.events import KINDS, Decision, Event
from protocols.incidents import DisplayedState, Incident, Notice, Pinged
from protocols.messages import Message
from protocols.quiet_causes import unheard, why_quiet
from protocols.story import plain_reason
from protocols.text import as_time
from protocols.verdicts import Fate
from stream.reports.carriers import Carriers
from stream.sql import IS_NOTICE_OR_PING

_PINGS_AHEAD = 3
"""One may have been in flight, and one may call a crash loop open while it is up."""
_NOTICES_BACK = 8
_EVENTS_AHEAD = 200
_MAKING_AN_EDIT = timedelta(minutes=1)
_SHOWN = ("told", "edited", "digest", "set-aside")


class Observation:
    def __init__(self, carriers: Carriers, report: Message, receipt: Event[Decision], incident: Incident) -> None:
        """`incident` is as the report left it."""
        self._carriers, self._receipt, self._then = carriers, receipt, incident
        decision = receipt.payload
        self._changed = report.evidence is not None and report.evidence.state == "changed"
        self._owed = incident.notice is not None or unheard(incident)
        self._news = self._owed or self._changed or any(decision.edits)

    def fate(self) -> Fate:
        decision, then = self._receipt.payload, self._then
        if decision.verb != "aggregate" or then.status == "expected":
            return Fate("not-told", remark=plain_reason(decision.reason.partition("; ")[0]))
        if then.status == "all-good":
            return self._all_good()
        if not self._news:
            return self._only_repeats(then.told_at)
        pings = self._events(Pinged, "sequence > ? ORDER BY sequence", self._receipt.sequence, _PINGS_AHEAD)
        carried = [fate for ping in pings if self._says_it(ping.payload.said) and (fate := self._of_ping(ping))]
        # It may be shown in an edit of its host's message first, and have a ping of its own later.
        for told in sorted(carried, key=lambda fate: fate.outcome in ("edited", "not-told")):
            if not (told.at and told.as_of < self._receipt.sequence):
                return told._replace(cause=told.cause or self._quiet(then).cause)
            # That ping was already on the wire, so it says nothing of a change.
            if not self._changed:
                return self._only_repeats(told.at)
        live = self._live
        if live and _same_run(live, then):
            if live.notice and self._says_it(live.displayed) and (owed := self._of_notice_before(2**62)):
                return owed
            return self._with_no_ping(live if self._owed and unheard(live) else then, lasts=self._owed)
        return self._overtaken(pings) if then.notice else self._with_no_ping(then, lasts=False)

    @cached_property
    def _live(self) -> Incident | None:
        return self._carriers.views.incident(self._then.key)

    def _moved_on_by(self, edit: Fate) -> bool:
        """An edit shows how things stand as it is made, which may be long after it was asked for."""
        then, live, start = self._then, self._live, self._receipt.sequence
        if live is None or edit.at is None or _same_run(live, then):
            return False
        if (live.closed_at or live.opened_at) < edit.at - _MAKING_AN_EDIT:
            return True
        sql = """SELECT json_extract(body, '$.payload.incident') AS state FROM events WHERE sequence BETWEEN ? AND ?
                 AND json_extract(body, '$.source') = ? AND json_extract(body, '$.payload.incident.anomalyId') = ?
                 ORDER BY sequence DESC LIMIT 1"""
        shown = self._carriers.views.states(Incident, sql, start, min(edit.as_of, start + _EVENTS_AHEAD), *then.key)
        return not all(_same_run(each, then) for each in shown)

    def _says_it(self, said: DisplayedState) -> bool:
        then = self._then
        return _same_run(said, then) and (self._owed or said == then.displayed)

    def _all_good(self) -> Fate:
        """A digest lists what is all good as it is written."""
        digest = self._carriers.digest_after(self._receipt.sequence)
        firing = self._events(Notice, "sequence > ? ORDER BY sequence", self._receipt.sequence, 1)
        if firing and (digest.at is None or firing[0].sequence <= digest.as_of):
            return Fate("not-told", remark="nothing was open to resolve, and it fired before the digest")
        return digest

    def _only_repeats(self, told_at: datetime | None) -> Fate:
        when = f" at {as_time(told_at, self._carriers.now)}" if told_at else ""
        return Fate("not-told", remark=f"it only repeats what you were told{when}")

    def _overtaken(self, pings: list[Event[Pinged]]) -> Fate:
        """It was owed a ping, and the incident moved on before that went out."""
        then, receipt, live = self._then, self._receipt, self._live
        own = self._events(Notice, "sequence > ? ORDER BY sequence", receipt.sequence, 1)
        asked_by = own[0].sequence if own and own[0].recorded_at == receipt.recorded_at else receipt.sequence
        held = self._of_notice_before(asked_by + 1) or Fate("not-told")
        remark = _ended(then)
        if live and live.aggregate_id == then.aggregate_id and live.status == "resolved" and not live.closing:
            remark = "it was closed by you"
        remark += " before it could be sent"
        if held.outcome in _SHOWN and pings:
            later = "its recovery" if pings[0].payload.said.status != "open" else "its later state"
            how = "was in the digest sent" if held.outcome == "digest" else "was told"
            remark = f"{later} {how}{held.place(self._carriers.now)}"
        return Fate("not-told", cause=held.cause, remark=remark, in_doubt=held.in_doubt)

    def _with_no_ping(self, state: Incident, *, lasts: bool) -> Fate:
        """`lasts`: the incident is still in this state, so a wait may yet end in a ping."""
        carriers, receipt, quiet = self._carriers, self._receipt, self._quiet(state)
        if state.held and state.held.cause == "digest":
            return carriers.digest_after(receipt.sequence)._replace(cause=quiet.cause)
        # Between the runs of a crash loop, a message goes on saying that it is open.
        then = self._then
        # Those about an earlier run only point to the newer message.
        run = then.told.aggregate_id if then.told else 0
        own = () if then.between_runs else [id_ for id_ in then.shown_in if id_ >= run or id_ == then.newest]
        messages = (id_ for id_ in receipt.payload.edits if id_ in own)
        edits = list(filter(None, (carriers.edit(id_, receipt.sequence) for id_ in messages)))
        if edit := min((each for each in edits if each.at), key=lambda each: each.as_of, default=None):
            if self._moved_on_by(edit):
                return Fate("not-told", cause=quiet.cause, remark=f"{_ended(state)} before an edit could show it")
            remark = None if quiet.cause else self._no_news(state)
            return quiet._replace(outcome=edit.outcome, at=edit.at, platform=edit.platform, remark=remark)
        if lasts and quiet.outcome == "waiting":
            return quiet
        if edits:
            return edits[0]._replace(cause=edits[0].cause or quiet.cause)
        if quiet.cause:
            ended = quiet.outcome == "waiting" and quiet.until and not state.snoozed_until and not lasts
            return quiet._replace(outcome="not-told", remark=f"{_ended(state)} by then" if ended else None)
        return Fate("not-told", remark=self._no_news(state))

    def _no_news(self, state: Incident) -> str:
        if state.status == "open":
            return "it is no worse than what you were told"
        # If more than its state withdrew the ping, the receipt says what.
        reason = self._receipt.payload.reason
        return "no ping had said that it began" if reason.startswith("resolved") else plain_reason(reason)

    def _quiet(self, state: Incident) -> Fate:
        now = self._carriers.now
        if cause := why_quiet(state, self._receipt.recorded_at.astimezone(now.tzinfo) if state is self._then else now):
            outcome = Fate("waiting" if cause.passing else "not-told")
            return outcome._replace(cause=cause.words, until=cause.until, may_last=cause.may_last)
        return Fate("not-told")

    def _of_ping(self, ping: Event[Pinged]) -> Fate | None:
        return self._of_notice_before(ping.sequence, ping.payload.aggregate)

    def _of_notice_before(self, sequence: int, in_message: int | None = None) -> Fate | None:
        """A ping may be asked for several times. Of those in one message, the first has waited longest."""
        carriers = self._carriers
        notices = self._events(Notice, "sequence < ? ORDER BY sequence DESC", sequence, _NOTICES_BACK)
        if in_message is None:
            notices = notices[-1:]
        for notice in notices:
            receipt, message = carriers.receipt(notice.sequence), carriers.message_of(notice.sequence)
            if receipt and message and in_message in (None, message.id):
                fate = carriers.of_member(notice, receipt, message)
                if in_message is None or fate.outcome != "not-told":
                    return fate
            elif in_message is None and receipt is None:
                return Fate("waiting", remark="it has only just arrived")
        message = carriers.aggregate(in_message) if in_message else None
        return carriers.of_message(message, Fate("waiting")) if message else None

    def _events[P](self, kind: type[P], order: str, sequence: int, limit: int) -> list[Event[P]]:
        sql = f"""SELECT body FROM events WHERE {IS_NOTICE_OR_PING} AND json_extract(body, '$.kind') = ?
                  AND json_extract(body, '$.source') = ? AND json_extract(body, '$.payload.anomalyId') = ?
                  AND {order} LIMIT ?"""
        return self._carriers.views.select_events(sql, KINDS[kind], *self._then.key, sequence, limit)


def _same_run(one: Incident | DisplayedState, other: Incident) -> bool:
    return (one.aggregate_id, one.status) == (other.aggregate_id, other.status)


def _ended(state: Incident) -> str:
    return "it had ended" if state.status == "open" else "it was open again"
