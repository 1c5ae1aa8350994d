"""The promises over random histories, judged from what the phone received and a small model of the truth."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from protocols import intake
from protocols.incidents import Pinged
from tests.support.harness import observation
from tests.support.timeline import DAY, HOUR, MINUTE, Timeline, states_in

# The thorough profile takes minutes, and so may shrinking a failure.
pytestmark = pytest.mark.timeout(1800)

SEVERITIES = ["low", "normal", "high", "critical"]
KEYS = [("east", "disk"), ("east", "db"), ("west", "disk")]
# A minute to count as reopened, five in the burst gate, and the deliverer's longest pause.
PATIENCE = timedelta(minutes=7)
FLICKER = timedelta(minutes=5)
LONGEST_WAIT = timedelta(hours=1)
LONGEST_DAY = timedelta(hours=25)

# Most steps hit one condition and come quickly, or a day's slots would rarely run out.
keys = st.sampled_from([KEYS[0]] * 6 + KEYS)
gaps = st.sampled_from([0, 0, 1, 20, 61, 61, 301, 601, 601, 1900, HOUR, 5 * HOUR, 14 * HOUR, DAY, 3 * DAY, 8 * DAY])
observations = st.tuples(
    st.sampled_from(["observe"] * 5 + ["observe mid-send"]),
    keys,
    st.sampled_from(["open", "changed", "resolved"]),
    st.sampled_from([*SEVERITIES, "critical"]),
    st.sampled_from([0] * 6 + [-30, -HOUR, HOUR]),
    st.integers(0, 2),
)
actions = st.tuples(st.sampled_from(["ack", "snooze", "close"]), keys)
outages = st.one_of(
    st.tuples(st.just("down"), st.sampled_from(["unreachable", "unknown"]), st.sampled_from([10, 200, 900])),
    st.tuples(st.just("down"), st.just("throttled"), st.sampled_from([HOUR, 2 * DAY])),
)
steps = st.sampled_from([observations] * 8 + [actions, outages]).flatmap(lambda step: step)
histories = st.lists(st.tuples(gaps, steps), min_size=12, max_size=40)
places = st.sampled_from(
    [
        ("UTC", "2027-01-04"),
        ("America/Los_Angeles", "2027-03-13"),
        ("America/Los_Angeles", "2027-11-06"),
        ("America/Santiago", "2027-09-04"),  # Its clocks change at midnight.
        ("Australia/Lord_Howe", "2027-04-03"),  # By half an hour.
        ("Asia/Kathmandu", "2027-06-01"),
    ]
)
worlds = st.builds(
    lambda place, time, quiet, digest, free: {
        "start": f"{place[1]} {time}",
        "timezone": place[0],
        "quiet_hours": quiet,
        "digest": {"at": digest},
        "burst": {"free": free},
    },
    places,
    st.sampled_from(["00:10", "09:00", "21:50", "23:45"]),
    st.sampled_from([None, None, "22:00-07:00", "01:30-02:30"]),
    st.sampled_from(["07:30", "02:15", "00:00"]),
    st.sampled_from([3, 3, 0, 100]),
)


@dataclass
class Truth:
    """One condition, as its sender and the owner left it."""

    status: str = "all good"
    severity: str = "normal"
    observed_at: datetime | None = None
    seen_at: datetime | None = None
    acknowledged: bool = False
    urgent_from: datetime | None = None
    """Since when it has been open, critical and not snoozed."""
    late_since: datetime | None = None
    resolved_at: datetime | None = None

    def observe(self, now, state, severity, observed_at):
        self.age(now)
        observed_at = min(observed_at, now)
        worse = SEVERITIES.index(severity) > SEVERITIES.index(self.severity)
        if self.observed_at and observed_at < self.observed_at:
            if state == "resolved" or (self.status == "open" and not worse):
                return
            self.late_since = self.late_since or now
            if now - self.late_since < timedelta(minutes=5):
                return
        self.late_since = None
        self.observed_at, self.seen_at = observed_at, now
        if state == "resolved":
            self.resolved_at = now if self.status == "open" else self.resolved_at
            self.status = "all good" if self.status == "all good" else "resolved"
            return
        if self.status != "open" or worse:
            # Whether an Ack outlives a flicker depends on the cap, which this model does not know.
            self.acknowledged = self.acknowledged and not worse and self.may_be_flickering(now)
            self.urgent_from = max(now, self.urgent_from) if self.may_be_flickering(now) else now
        self.status, self.severity = "open", severity

    def act(self, now, action):
        self.age(now)
        if self.status == "open":
            self.acknowledged = action == "ack"
            self.urgent_from = now + timedelta(hours=1)
            self.status = "resolved" if action == "close" else "open"

    def may_be_flickering(self, now):
        return self.resolved_at is not None and self.status != "open" and now - self.resolved_at < FLICKER

    def age(self, now):
        if self.status == "open" and not self.urgent and now - self.seen_at >= timedelta(days=7):
            self.status = "closed as stale"

    @property
    def urgent(self):
        return self.status == "open" and self.severity == "critical" and not self.acknowledged

    def __str__(self):
        return f"open, {self.severity}" if self.status == "open" else self.status


def plain(state):
    state = "resolved" if state and state.endswith("up for now") else state
    state = "resolved" if state == "closed by you" else state
    return state and state.replace(" again", "").removesuffix(", acknowledged").removesuffix(", snoozed")


class Story(Timeline):
    def __init__(self, world):
        super().__init__(**world)
        self.truths = defaultdict(Truth)

    def play(self, history):
        """Yields whenever the platform is up and has had time to catch up, and last when all has settled."""
        for gap, step in [*history, (3 * DAY, None)]:
            # A gap is looked into early too: what is wrong for an hour may be right by its end.
            for part in (min(gap, 8 * MINUTE), gap - min(gap, 8 * MINUTE)):
                self.wait(part)
                if part > 10 and self.up_for(timedelta(minutes=1)):
                    yield
            if step:
                self._take(*step)
        self.phone.while_sending.clear()
        self.wait(2 * DAY)
        yield

    def up_for(self, duration):
        return self.phone.down_until is None or self.now - self.phone.down_until > duration

    def _take(self, what, *details):
        if what == "down":
            # One outage at a time, or a long retry hint would outlast the shorter outage that replaced it.
            if self.up_for(timedelta(0)):
                self.go_down(details[1], details[0])
        elif what == "observe":
            self._observe(*details)
            self.simulation.settle()
        elif what == "observe mid-send":
            self.phone.while_sending.append(lambda: self._observe(*details))
        else:
            ((source, name),) = details
            if self.truths[source, name].may_be_flickering(self.now):
                return
            self.truths[source, name].act(self.now, what)
            self.act(what, name, source=source)

    def _observe(self, key, state, severity, skew, reading):
        self.truths[key].observe(self.now, state, severity, self.now + timedelta(seconds=skew))
        body = observation(key[1], state, severity, source=key[0], observedAt=self.stamp(skew), evidence=reading)
        self.append(*intake.read_request(json.dumps(body).encode()))

    def pings(self, key, *slots):
        sent = (event for event in self.events() if type(event.payload) is Pinged)
        return [e for e in sent if (e.source, e.payload.anomaly_id) == key and e.payload.slot in slots]

    def day_of(self, at):
        return self.local(at)[:10]

    def announcements(self, key):
        """Each new message about it, with what it said on arrival."""
        said = ((message, states_in(_announced(message)).get(key)) for message in self.messages)
        return [(message, plain(state)) for message, state in said if state]


def _announced(message):
    """A digest also lists what has been announced already."""
    return message.first_text if not message.is_digest else ""


def over_histories(test):
    return settings(suppress_health_check=list(HealthCheck))(given(worlds, histories)(test))


@over_histories
def test_a_condition_pings_at_once_three_times_a_day_at_most(world, history):
    with Story(world) as story:
        for _ in story.play(history):
            pass
        for key in story.truths:
            days = defaultdict(list)
            for message, state in story.announcements(key):
                # What may have arrived is corrected, and another condition in that message may make it ring.
                corrected = "may be a repeat" in message.first_text and len(states_in(message.first_text)) > 1
                if not message.silent and not (corrected and len(days[story.day_of(message.at)]) >= 3):
                    days[story.day_of(message.at)].append(state)
            earned = Counter(story.day_of(ping.recorded_at) for ping in story.pings(key, "waited", "reminder"))
            for day, said in days.items():
                assert len(said) - earned[day] <= 3, said


@over_histories
def test_the_newest_message_about_an_incident_shows_its_real_state(world, history):
    def words(story):
        for (source, name), truth in story.truths.items():
            truth.age(story.now)
            yield plain(story.last_word(name, source)), str(truth), truth

    with Story(world) as story:
        for _ in story.play(history):
            # An edit follows within seconds. A first notice may still be held, behind nothing or a dated "all good".
            fresh = story.now - timedelta(seconds=10)
            for said, real, truth in words(story):
                assert said in (real, None, "all good") or (truth.seen_at and truth.seen_at > fresh)
        for said, real, truth in words(story):
            assert said == real or truth.seen_at is None or (said is None and real == "resolved")


@over_histories
def test_no_lasting_critical_goes_unheard(world, history):
    with Story(world) as story:
        for _ in story.play(history):
            for key, truth in story.truths.items():
                if not truth.urgent or story.now - truth.urgent_from < PATIENCE or not story.up_for(PATIENCE):
                    continue
                heard = story.announcements(key)
                assert heard
                last, said = heard[-1]
                assert story.now - last.at < LONGEST_DAY + PATIENCE
                if story.now - truth.urgent_from > LONGEST_WAIT + PATIENCE:
                    assert (said, last.silent) == ("open, critical", False) or "up for now" in last.first_text


@over_histories
def test_the_audit_is_clean_and_folding_the_receipts_again_gives_the_same_state(world, history):
    with Story(world) as story:
        for _ in story.play(history):
            pass
        assert story.problems() == []
        folded = {receipt.incident.key: receipt.incident for receipt in story.receipts("latch") if receipt.incident}
        assert folded == {key: found.incident for key, found in story.views.incidents(KEYS).items()}
        for key, incident in folded.items():
            story.truths[key].age(story.now)
            assert incident.status.replace("-", " ") in story.truths[key].status
