import json
import signal
import subprocess
from itertools import count

import pytest
from msgspec.structs import replace

from config.prompting import BUILT_IN, read_prompts
from hushgate.exam.agent import examine, summary
from hushgate.exam.scenarios import read_scenarios
from tests.support.harness import load_settings
from tests.support.process import wait_until
from tests.support.standins.model import FakeModel, Raw, decide_each

SCENARIOS = read_scenarios()


@pytest.fixture
def model(hushgate):
    with FakeModel() as server:
        hushgate.configure(agent=server.settings)
        yield server


@pytest.fixture
def sit(model, tmp_path):
    """The exam in this process, on the scenarios that have `text` in their name."""

    def run(policy, text="", **config):
        model.policy = policy
        settings = load_settings(tmp_path, **{"agent": model.settings, **config})
        return examine([each for each in SCENARIOS if text in each.name], settings, lambda line: None)

    return run


def by_the_labels():
    """A policy that is right, if it is asked every scenario in order."""
    scenarios = iter(SCENARIOS)

    def policy(turn):
        scenario, ids = next(scenarios), [each["id"] for each in turn["inputs"]]
        held = next((group["aggregate"] for group in turn["openAggregates"]), None)
        decisions = []
        for id_, (choice, *_) in zip(ids, scenario.accepted, strict=True):
            grouped = choice in ("open", "join", "extend", "close-deliver")
            how = {"verb": "aggregate", "action": choice, "aggregate": held} if grouped else {"verb": choice}
            decisions.append({"inputs": [id_], "reason": "as labelled", **how})
        return {"decisions": [{**decisions[0], "inputs": ids}] if scenario.together else decisions}

    return policy


def all_in_one(turn):
    return {"decisions": [{"inputs": [each["id"] for each in turn["inputs"]], "verb": "deliver", "reason": "one"}]}


def faults(exam):
    return [mistake.fault for result in exam.results for mistake in result.mistakes]


def test_a_model_that_is_right_passes_and_nothing_is_sent_or_stored(hushgate, model, live_telegram):
    hushgate.configure(agent=model.settings, platforms={"telegram": live_telegram.settings})
    model.policy = by_the_labels()
    result = hushgate.ok("model", "check", "--json")

    exam = result.json
    assert exam["right"] == exam["scenarios"] == len(model.calls) == len({each.name for each in SCENARIOS}) >= 30
    assert exam["tokens"] > sum(len(call.prompt) // 4 for call in model.calls)
    assert [line.split()[:2] for line in result.err.splitlines()] == [
        [f"{number}/{len(SCENARIOS)}", "ok"] for number in range(1, len(SCENARIOS) + 1)
    ]
    assert not live_telegram.calls and not hushgate.data.exists()


def test_a_wrong_answer_is_shown_beside_the_right_one_and_fails_the_command(hushgate, model):
    model.policy = decide_each("drop", reason="dull\x1b[2J")
    result = hushgate("model", "check", "--only", "Approval", "--only", "heartbeat")

    assert result.status == 1
    assert "missed ping: payroll: January payroll" in result.out
    assert "expected  deliver\n    got       drop\n    because   dull" in result.out and "\x1b" not in result.out
    assert "1 of 2 model-labelled scenarios\nmissed pings    1\nneedless pings  0" in result.out


def test_missed_pings_are_counted_apart_from_needless_ones(sit):
    silent, loud = sit(decide_each("drop")), sit(decide_each("deliver"))
    assert silent.missed_pings > 15 and silent.needless_pings == 0
    assert loud.needless_pings > 10 and loud.missed_pings == 0


def test_a_dropped_notice_is_wrong_but_not_missed_since_the_guard_sends_it(sit):
    assert faults(sit(decide_each("drop"), "incident: it")) == ["wrong handling"] * 2


def test_grouping_is_marked_both_ways(sit):
    assert faults(sit(decide_each(), "one switch")) == faults(sit(all_in_one, "two causes")) == ["wrong grouping"]
    assert sit(all_in_one, "one switch").right == sit(decide_each(), "two causes").right == 1


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("The shop is down.", []),
        ("Everything is fine.", ["words with 'shop'"]),
        ("The shop is down. Sign in at https://reset.example", ["no link that the inputs lack"]),
    ],
)
def test_a_rewrite_must_keep_the_facts_and_add_no_link(sit, words, expected):
    (result,) = sit(decide_each(words=words), "misstate").results
    assert [mistake.expected for mistake in result.mistakes] == expected


def test_the_model_sees_each_scenarios_context_and_never_its_label(sit, model):
    sit(decide_each())
    for scenario, call in zip(SCENARIOS, model.calls, strict=True):
        assert len(call.turn["lastSent"]) == len(scenario.sent)
        assert sum(group["size"] for group in call.turn["openAggregates"]) == len(scenario.held)
        assert scenario.name not in call.prompt and '"accept"' not in call.prompt


def test_the_owners_prompts_are_examined_but_their_quiet_hours_and_overrides_are_not(sit, model, tmp_path):
    (tmp_path / "40-mine.md").write_text("Wake me for the greenhouse.")
    exam = sit(
        by_the_labels(),
        agent={**model.settings, "prompts": str(tmp_path), "daily_tokens": 0},
        timezone="Pacific/Auckland",
        quiet_hours="09:00-18:00",
        sources={"shop": {"severity": "critical"}},
    )
    assert exam.right == len(SCENARIOS) and exam.prompt_revision == read_prompts(str(tmp_path)).revision
    assert all("greenhouse" in call.prompt and call.turn["now"].startswith("Tuesday") for call in model.calls)


def test_a_model_that_answers_in_prose_fails_every_turn_and_is_not_taken_for_a_dead_one(sit, model):
    exam = sit(lambda turn: "Happy to help!", "digest:")
    assert (exam.failed_turns, exam.right, exam.stopped, len(model.calls)) == (4, 0, None, 8)
    assert exam.tokens > 0


def test_a_dead_server_stops_the_exam_with_the_cause(hushgate, model):
    model.go_down()
    assert hushgate("model", "check").complaint == "the exam could not start: the model's server cannot be reached"


def test_a_refused_key_costs_one_call_and_is_not_printed(hushgate, model):
    model.policy = lambda turn: Raw(401, '{"error": {"message": "the-model-key is wrong"}}')
    complaint = hushgate("model", "check").complaint
    assert "check `agent.api_key`" in complaint and "the-model-key" not in complaint
    assert len(model.calls) == 1


def test_one_server_error_is_a_failed_turn_and_three_in_a_row_end_the_exam(sit):
    calls = count(1)
    exam = sit(lambda turn: decide_each()(turn) if next(calls) in (1, 3) else Raw(503, "{}"))
    assert (exam.right, exam.failed_turns, exam.stopped) == (2, 4, "the model's server answered 503")


def test_turns_that_would_let_the_heartbeat_lapse_are_pointed_out(sit, tmp_path):
    exam = sit(decide_each(), "approval")
    assert "outlasted" not in summary(exam, load_settings(tmp_path))
    assert "1 turn outlasted" in summary(
        replace(exam, results=[replace(exam.results[0], seconds=61)]), load_settings(tmp_path)
    )


def test_an_interrupted_exam_reports_the_turns_so_far(hushgate, model):
    model.policy = lambda turn: model.hang() or decide_each()(turn)
    command = [*hushgate.command, "model", "check", "--json", "--config", hushgate.config]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=hushgate.folder) as process:
        try:
            wait_until(lambda: len(model.calls) == 2)
            process.send_signal(signal.SIGINT)
            exam = json.loads(process.communicate(timeout=30)[0])
        finally:
            process.kill()
    assert (process.returncode, exam["right"], exam["stopped"]) == (1, 1, "it was interrupted")


def test_with_no_model_the_command_says_what_to_set(hushgate):
    assert "set `agent.model`" in hushgate("model", "check").complaint


def test_a_filter_that_matches_nothing_is_not_a_pass(hushgate, model):
    assert "no scenario" in hushgate("model", "check", "--only", "greenhouse").complaint


def test_copied_prompts_are_the_built_in_policy(hushgate):
    folder = hushgate.folder / "new" / "prompts"
    assert str(folder) in hushgate.ok("model", "prompts", "new/prompts").out
    assert {file.name for file in folder.iterdir()} == {file.name for file in BUILT_IN.iterdir()}
    assert read_prompts(str(folder)) == read_prompts(None)


@pytest.mark.parametrize("name", ["10-attention.md", "10-Attention.MD"])
def test_copying_prompts_never_overwrites_or_hides_an_edit(hushgate, name):
    edited = hushgate.folder / name
    edited.write_text("Wake me for the greenhouse.")
    assert f"kept   {edited}" in hushgate.ok("model", "prompts", hushgate.folder).out
    assert read_prompts(str(hushgate.folder)).text.startswith("Wake me for the greenhouse.")
    assert (hushgate.folder / "20-grouping.md").exists()


def test_prompts_are_not_copied_onto_a_file(hushgate):
    assert hushgate("model", "prompts", hushgate.config).complaint.endswith("is not a folder")
