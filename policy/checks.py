"""The rules of dead-man checks: when a job is due, and what the latch is told of a run that failed or never came."""

from datetime import datetime, timedelta
from typing import NamedTuple, assert_never

from msgspec.structs import replace

from config.checks import Check
from config.settings import Settings
from policy.receipts import Receipts
from protocols.checks import CHECKS, CheckDeadline, CheckPinged, CheckRemoved, CheckState
from protocols.events import ChecksInput, Decision, Draft, Event, fingerprint, new_flow_id
from protocols.incidents import IncidentAction
from protocols.messages import DueMessage, Evidence, Severity, State
from protocols.text import span
from stream.views.reader import Views

# A job on a clock that is a little ahead of ours reports before its run is due.
_EARLY = timedelta(seconds=30)
_JUST_BACK = timedelta(minutes=2)
# Or a gateway that is restarted every day would never find a daily job dead.
_MAX_EXCUSES = 2
_SHOWN_OUTPUT = 1000


class Finding(NamedTuple):
    state: CheckState
    reason: str
    message: DueMessage | None = None


class Schedule:
    """One check's rules. No I/O."""

    def __init__(self, slug: str, check: Check, settings: Settings) -> None:
        self._slug, self._check, self._zone = slug, check, settings.timezone
        zone = check.cron and (check.timezone or settings.timezone)
        self.mark = fingerprint([str(check.cron), str(zone), check.period_m, check.grace_m])

    def armed(self, before: CheckState | None, now: datetime) -> CheckState:
        state = before or CheckState(slug=self._slug, flow_id=new_flow_id(), schedule=self.mark, expected_at=None)
        return self._expecting(replace(state, schedule=self.mark), now)

    def pinged(self, state: CheckState, ping: CheckPinged, at: datetime) -> Finding:
        if ping.signal == "log":
            return Finding(state, "a log line changes nothing")
        if ping.signal == "start":
            return Finding(self._timed(replace(state, started_at=at)), "its run has started")
        after = self._expecting(replace(state, excuses=0), at + _EARLY if self._check.cron else at)
        if ping.signal == "fail":
            status = f" with exit status {ping.exit_status}" if ping.exit_status else ""
            output = ping.output.strip()
            tail = output if len(output) <= _SHOWN_OUTPUT else f"…{output[-_SHOWN_OUTPUT:]}"
            return Finding(replace(after, down=True), "its run failed", self._observed(f"failed{status}.\n{tail}"))
        recovery = self._observed("ran successfully.", "resolved") if state.down else None
        return Finding(replace(after, down=False, succeeded_at=at), "its run succeeded", recovery)

    def came_due(self, state: CheckState, listening_since: datetime | None, at: datetime) -> Finding:
        if state.late_at is None or state.late_at > at:
            return Finding(state, "it has been pinged or armed again since")
        unfinished = state.started_at is not None and state.started_at + self._check.grace <= at
        # A clock that was set back has moved the stored times, and a cron job keeps to the calendar.
        if self._check.cron and state.expected_at and not unfinished:
            by_calendar = self._expecting(state, state.expected_at - _EARLY)
            if by_calendar.late_at and by_calendar.late_at > at + _EARLY:
                return Finding(by_calendar, "by the calendar its run is still ahead")
        awaited_at = state.late_at - self._check.grace
        # A job may run more often than its period. One that runs twice as often has had another chance.
        slack = timedelta(0) if unfinished else timedelta(minutes=self._check.period_m or 0) / 2
        if listening_since and listening_since > awaited_at - slack:
            excuses = state.excuses + (at - listening_since > _JUST_BACK)
            excused = self._expecting(replace(state, excuses=excuses), listening_since)
            if excuses <= _MAX_EXCUSES and (excused.late_at is None or excused.late_at > at):
                return Finding(excused, "the gateway may have missed its ping", self._unknown(state, excused, at))
        what = "started {} ago and has not finished" if unfinished else "is late: a ping was due {} ago"
        last = f"It last succeeded {span(at - state.succeeded_at)} ago" if state.succeeded_at else "It never succeeded"
        late = self._observed(f"{what.format(span(at - awaited_at))}. {last}.")
        return Finding(self._expecting(replace(state, down=True), at), "it is late", late)

    def _expecting(self, state: CheckState, after: datetime) -> CheckState:
        return self._timed(replace(state, started_at=None, expected_at=self._check.next_run(after, self._zone)))

    def _timed(self, state: CheckState) -> CheckState:
        first = min(filter(None, (state.expected_at, state.started_at)), default=None)
        return replace(state, late_at=first and first + self._check.grace)

    def _observed(self, what: str, state: State = "open") -> DueMessage:
        text, severity = f"{self._slug} {what}".strip(), self._check.severity.level
        return DueMessage(text, severity=severity, evidence=Evidence(self._slug, state))

    def _unknown(self, state: CheckState, excused: CheckState, at: datetime) -> DueMessage | None:
        if state.down or (excused.late_at and excused.late_at - at < _EARLY):
            return None
        text = f"Whether {self._slug} ran is unknown: the gateway was not listening all the while its ping was due."
        return DueMessage(text, severity=Severity.LOW)


def arm(views: Views, settings: Settings, now: datetime) -> list[Draft]:
    """Brings the stored checks in line with the config."""
    stored = views.checks()
    drafts: list[Draft] = []
    for slug, check in settings.checks.items():
        schedule, before = Schedule(slug, check, settings), stored.pop(slug, None)
        if before is None or before.schedule != schedule.mark:
            state = schedule.armed(before, now)
            drafts.append(Draft(CHECKS, state.flow_id, state))
    for slug, removed in stored.items():
        drafts.append(Draft(CHECKS, removed.flow_id, CheckRemoved(slug)))
        if removed.down:
            drafts.append(Draft(CHECKS, removed.flow_id, IncidentAction(slug, "close")))
    return drafts


def decide(views: Views, inputs: list[Event[ChecksInput]], settings: Settings) -> list[Draft]:
    """The checks must be armed with these settings."""
    states = views.checks({event.payload.slug for event in inputs})
    receipts = Receipts()
    for event in inputs:
        payload, slug = event.payload, event.payload.slug
        if slug not in states:
            receipts.record(event, Decision([event.sequence], CHECKS, "drop", "the check is no longer declared"))
            continue
        schedule = Schedule(slug, settings.checks[slug], settings)
        match payload:
            case CheckPinged():
                states[slug], reason, message = schedule.pinged(states[slug], payload, event.recorded_at)
            case CheckDeadline(listening_since=since):
                states[slug], reason, message = schedule.came_due(states[slug], since, event.recorded_at)
            case _:
                assert_never(payload)
        receipts.record(event, Decision([event.sequence], CHECKS, "observe", reason))
        if message:
            receipts.derive(Draft(CHECKS, event.flow_id if event.source == CHECKS else new_flow_id(), message))
    return [*receipts.drafts(), *(Draft(CHECKS, state.flow_id, state) for state in states.values())]
