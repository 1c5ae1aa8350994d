import pytest

from actors import fallback
from protocols.judgment import DrillFinished
from tests.support.judging import RAW, message
from tests.support.process import wait_until

# A drill polls while it waits for the lease to end, and each poll is a step of the clock.
SHORT_LEASE = {"refresh_ms": 500, "ttl_ms": 2000}
WEEK = 7 * 86400


@pytest.fixture
def judged(start_judged):
    return start_judged(heartbeat=SHORT_LEASE)


def results(judged):
    return [event.payload for event in judged.events(DrillFinished)]


def finish(judged, done):
    for _ in range(400):
        if len(results(judged)) > done:
            judged.advance(2)
            return results(judged)[-1]
        judged.advance(1)
    raise AssertionError("the drill never ended")


def drill(judged, query=""):
    done = len(results(judged))
    assert judged.request("POST", f"/v1/drill{query}").status == 202
    return finish(judged, done)


def armed(judged):
    return [held for held in judged.request("GET", "/v1/schedule").body if held["reason"] == "drill"]


def test_the_command_passes_all_eight_steps_against_a_running_process(hushgate, live_telegram, model):
    hushgate.configure(platforms={"telegram": live_telegram.settings}, agent=model.settings, heartbeat=SHORT_LEASE)
    running = hushgate.start()
    *steps, verdict = hushgate.ok("drill", "--arm-weekly").out.splitlines()

    assert [step.split()[:2] for step in steps] == [[f"{number}.", "ok"] for number in range(1, 9)]
    assert verdict == "passed; the next is in a week"
    assert live_telegram.pings[0].text.startswith(RAW + "weekly kill-test drill")
    assert "the agent is back" in model.calls[-1].prompt
    assert wait_until(lambda: armed(running)) and hushgate.ok("audit", "--json").json["ok"]


def test_with_fallback_broken_it_fails_tells_the_owner_restores_the_agent_and_arms_nothing(
    judged, telegram, monkeypatch
):
    monkeypatch.setattr(fallback, "claim", lambda builder, event: None)
    result = drill(judged, "?armWeekly")

    assert (result.passed, result.armed, armed(judged)) == (False, False, [])
    assert [step.passed for step in result.steps] == [True, True, True, False]
    assert sum("drill failed: it could not see fallback.delivered" in ping.text for ping in telegram.pings) == 1
    assert judged.deciders(judged.send(message("hello"))) == ["model"]
    judged.assert_all_settled()


def test_a_drill_arms_nothing_unless_asked_and_only_one_runs_at_a_time(judged):
    assert [judged.request("POST", "/v1/drill").status for _ in range(2)] == [202, 400]
    assert finish(judged, 0).passed and not armed(judged)


def test_a_drill_waits_for_the_burst_gate_like_any_source(start_judged):
    judged = start_judged(heartbeat=SHORT_LEASE, burst={"free": 0})
    assert drill(judged).passed


def test_a_drill_cut_short_by_a_restart_is_reported_and_not_run_again(start_judged, telegram, clock):
    first = start_judged()
    first.request("POST", "/v1/drill")
    first.advance(1)
    assert first.node("agent").status == "stopped"
    first.stop()
    clock.advance(10)
    second = start_judged()
    assert [result.passed for result in results(second)] == [False] and second.judge == "model"
    assert ["drill failed" in ping.text for ping in telegram.pings] == [True]


def test_the_weekly_drill_waits_for_quiet_hours_to_end(start_judged, clock):
    judged = start_judged(heartbeat=SHORT_LEASE, quiet_hours="08:00-10:00")
    assert drill(judged, "?armWeekly").armed
    judged.stop()
    clock.advance(WEEK + 60)
    (held,) = armed(start_judged(quiet_hours="08:00-10:00"))
    assert "2027-01-11T10:00:00" in str(held)


def test_the_weekly_drill_fires_after_a_week_and_arms_the_next(start_judged, telegram, clock):
    judged = start_judged(heartbeat=SHORT_LEASE)
    assert drill(judged, "?armWeekly").armed
    for week in (1, 2):
        judged.stop()
        clock.advance(WEEK - 10)
        judged = start_judged(heartbeat=SHORT_LEASE)
        judged.advance(5)
        assert len(results(judged)) == week and judged.node("agent").generation == 1
        assert finish(judged, week).armed and len(armed(judged)) == 1
    assert sum(ping.text.startswith(RAW + "weekly kill-test drill") for ping in telegram.pings) == 3
    judged.assert_all_settled()
