"""The views that stand in for a scan agree with one."""

from datetime import timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from protocols.messages import Message
from protocols.prometheus import Resent
from stream.reports import open_list, queries
from tests.support.alerting import Watched
from tests.support.harness import START
from tests.support.timeline import DAY, HOUR, MINUTE

_NAMES, _SEVERITIES = st.sampled_from("abc"), st.sampled_from(["info", "warning", "error", "critical"])
_STEPS = st.one_of(
    st.tuples(st.just("observe"), _NAMES, st.sampled_from(["open", "changed", "resolved"]), _SEVERITIES),
    st.tuples(st.just("act"), st.sampled_from(["ack", "snooze", "close"]), _NAMES),
    st.tuples(st.just("fire"), _NAMES),
    st.tuples(st.just("wait"), st.sampled_from([1, 5 * MINUTE, 2 * HOUR, 8 * DAY])),
)


@settings(max_examples=40)
@given(st.lists(_STEPS, min_size=5, max_size=25))
def test_open_incidents_their_order_and_the_counts_hold_after_any_timeline(steps):
    with Watched() as timeline:
        views = timeline.views
        for verb, *arguments in steps:
            getattr(timeline, verb)(*arguments)

            scanned = views.incidents_by_status("open", None, -1)
            hushed = {each.key: each.acknowledged or each.snoozed_until is not None for each in scanned}
            scanned.sort(key=lambda each: (hushed[each.key], -each.severity.rank, -each.aggregate_id))
            assert queries.open_in_order(views, 100) == scanned
            assert views.count_open_incidents() == len(scanned)
            assert [each.key for each in open_list.outlines(views)] == [each.key for each in scanned]

        for counted in (queries.totals(views), queries.tallies(views, START - timedelta(days=1))):
            assert counted["inputs"].total() == sum(type(e.payload) in (Message, Resent) for e in timeline.events())
            assert counted["pings"].total() == sum(not message.silent for message in timeline.messages)
        assert timeline.problems() == []
