"""Works out the advice: one replay to find what pinged in vain, and one more for each rule that might mend it.

Each is a whole replay through the production policy, since a rule for one source can move another's pings. So the
figures are those of `hushgate replay --since`. Nothing here writes to the store.
"""

from collections.abc import Callable, Iterable
from contextlib import closing
from datetime import datetime, timedelta
from typing import NamedTuple

from config.settings import Settings
from hushgate.advice.finding import Finding, findings
from hushgate.advice.outcome import Occurrence, Outcome, read_outcome
from hushgate.advice.thinning import thinned
from hushgate.replay.from_file import counted
from hushgate.replay.from_history import Period, Recall, period_of, simulated
from policy.severity import before_rules
from protocols.advice import Advice, Effect, Proposal
from protocols.inbound import AskWithdrawal
from protocols.incidents import IncidentAction, Key
from protocols.label_view import label_view, rule_view
from protocols.matchers import Labels, Matchers
from protocols.messages import Message, Severity
from protocols.text import plural, span
from replay.batching import Arrival
from stream.reports import history
from stream.reports.advice import incident_rates
from stream.reports.queries import trace
from stream.store import Store
from stream.views.reader import Views

SHORTEST_HISTORY = timedelta(days=3)
_MOST_REPLAYED = 5
_FEWEST_SAVED = 3
_NOTICEABLY_LATER = timedelta(seconds=45)
"""An inhibit rule has each target wait half a minute, which is not worth a mention."""

type Progress = Callable[[float], None]
"""It is given the share of the work that is done."""


class Findings(NamedTuple):
    period: Period
    pings: int | None
    """With no rule added. None if the history is too short to say anything."""
    advice: list[Advice]
    """The one that saves most comes first."""


def advise(live: Views, since: datetime, now: datetime | None, settings: Settings, progress: Progress) -> Findings:
    """`settings` includes the advice that is applied. `now` is None if no gateway is running."""
    period = period_of(live, since, now)
    if period.until - period.since < SHORTEST_HISTORY:
        return Findings(period, None, [])
    with closing(Store("")) as start:
        history.restore(live, period.cut, start, _counting(progress, 0, 0.15, period.cut))
        before = incident_rates(Views(start.db))
        reading = _counting(progress, 0.15, 0.4, period.head - period.cut)
        arrivals = thinned(lambda: Recall(live).arrivals(period.cut, period.head, reading), settings, before)

        def replayed(added: list[Proposal], low: float, high: float) -> Outcome:
            fed = counted(arrivals, _counting(progress, low, high, len(arrivals)), history.PAGE)
            with closing(Store("")) as store:
                start.db.backup(store.db)
                store.head, store.backlog = start.head, start.backlog
                views = simulated(live, period, settings.with_advice(added), None, store, fed)
                return read_outcome(views, period.since, period.cut)

        baseline = replayed([], 0.4, 0.55)
        protected = _protected(live, settings, arrivals, baseline.occurrences.values())
        recent = (each for each in baseline.occurrences.values() if each.sequence > period.cut)
        found = findings(recent, lambda matchers: _matches_any(matchers, protected))[:_MOST_REPLAYED]
        advice = []
        for nth, finding in enumerate(found):
            low, high = (0.55 + 0.45 * each / len(found) for each in (nth, nth + 1))
            effect = _effect(baseline, replayed([finding.proposal], low, high))
            if effect and effect.saved >= 0 and effect.saved + effect.digests_added >= _FEWEST_SAVED:
                advice.append(Advice(finding.proposal, _worded(finding, effect, period), effect))
    progress(1)
    return Findings(period, baseline.pings, sorted(advice, key=lambda each: -each.effect.saved))


def _protected(live: Views, settings: Settings, arrivals: list[Arrival], seen: Iterable[Occurrence]) -> list[Labels]:
    """The labels of every critical, and of all that the owner acknowledged, snoozed, closed or answered."""
    acted_on: set[Key] = set()
    reports: list[tuple[str, Message]] = []
    for _, draft, _ in arrivals:
        payload = draft.payload
        if type(payload) is IncidentAction:
            acted_on.add((draft.source, payload.anomaly_id))
        elif type(payload) is AskWithdrawal:  # In a replay, it stands for any answer.
            on_flow = trace(live, draft.flow_id)
            reports += [(each.source, each.payload) for each in on_flow if isinstance(each.payload, Message)]
    reports += [
        (each.source, each.message)
        for each in seen
        if (each.source, each.message.anomaly_id) in acted_on or (each.critical and _says_critical(each.message))
    ]
    # A run that was critical for a while is protected by the reports that said so, and not by its last words.
    reports += [
        (d.source, d.payload) for _, d, _ in arrivals if type(d.payload) is Message and _says_critical(d.payload)
    ]
    settled = ((source, before_rules(settings, source, message)) for source, message in reports)
    return [view(source, message) for source, message in settled for view in (rule_view, label_view)]


def _says_critical(message: Message) -> bool:
    return message.severity is Severity.CRITICAL


def _matches_any(matchers: Matchers, protected: list[Labels]) -> bool:
    return any(all(each.matches(labels.get(each.name, "")) for each in matchers) for labels in protected)


def _effect(before: Outcome, after: Outcome) -> Effect | None:
    """None if a critical would have come later or not at all, by whatever roundabout way."""
    delays, never = [], 0
    for key, was in before.occurrences.items():
        if not was.pings:
            continue
        now = after.occurrences.get(key)
        delay = now.pings[0].at - was.pings[0].at if now and now.pings else None
        if delay is not None and delay < _NOTICEABLY_LATER:
            continue
        if was.critical:
            return None
        if delay is None:
            never += 1
        else:
            delays.append(round(delay.total_seconds()))
    saved, digests_added = before.pings - after.pings, max(0, after.digests - before.digests)
    return Effect(after.pings, saved, digests_added, len(delays), max(delays, default=0), never)


def _worded(finding: Finding, effect: Effect, period: Period) -> str:
    proposal, days = finding.proposal, round((period.until - period.since) / timedelta(days=1))
    remedy, thing = {
        "for": (f"`for: {proposal.minutes}m`", "incident"),
        "inhibit": ("An inhibit rule", "incident"),
        "digest": ("`action: digest`", "message"),
    }[proposal.kind]
    longest = span(timedelta(seconds=effect.longest_delay_seconds))
    delays = f"{effect.delayed:,} by {'up to ' * (effect.delayed > 1)}{longest}" if effect.delayed else "none"
    never = f" {plural(effect.never_pinged, thing)} would not have pinged." * bool(effect.never_pinged)
    more = effect.digests_added
    net = f" ({effect.saved + more:,} fewer, but {plural(more, 'more digest')})" * bool(more)
    return (
        f"{finding.subject} pinged {finding.pings:,} times in {days} days {finding.pattern}. "
        f"{remedy} saves {plural(effect.saved, 'ping')}{net}, and delays {delays}.{never}"
    )


def _counting(progress: Progress, low: float, high: float, total: int) -> Callable[[int], None]:
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        progress(low + (high - low) * min(1, done / max(total, 1)))

    return advance
