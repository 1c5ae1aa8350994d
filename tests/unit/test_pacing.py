"""When a platform is given up on, over random runs of failures."""

from hypothesis import given
from hypothesis import strategies as st

from actors.executor.pacing import Link
from platforms.base import PlatformError
from protocols.aggregates import GAP_SECONDS

TEMPORARY = st.tuples(st.sampled_from(["unreachable", "unknown", "throttled"]), st.integers(1, 20))


@given(st.lists(TEMPORARY, min_size=20, max_size=80))
def test_any_mix_of_temporary_failures_is_given_up_on_after_five_minutes_and_not_before(failures):
    link, now = Link(), 0.0
    for fault, hint in failures:
        link.failed(PlatformError(fault, "down", hint), now)
        assert now < link.paused_until <= now + 20
        assert link.given_up(now) if now >= GAP_SECONDS else link.paused_until >= GAP_SECONDS or not link.given_up(now)
        now = link.paused_until
    link.worked()
    assert (link.given_up(now), link.problem("chat", now), link.shunned_until) == (False, None, 0)
