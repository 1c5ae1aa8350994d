"""Workers: real subprocesses, started by the owner's word."""

import json
import sys

import psutil
import pytest

from tests.support.chats import platforms
from tests.support.harness import eventually
from tests.support.process import wait_until
from tests.support.standins.model import decide_each
from tests.support.standins.telegram import FakeTelegram

# Leaves its own pid and a child's in the file that its task names.
WITH_A_CHILD = """
import os, pathlib, subprocess, sys, time
child = subprocess.Popen(["sleep", "600"])
print("half done", flush=True)
path = pathlib.Path(input())
path.with_suffix(".new").write_text(f"{os.getpid()} {child.pid}")
path.with_suffix(".new").rename(path)
"""
STUCK = WITH_A_CHILD + "time.sleep(600)"


def python(script, *arguments, **options):
    return {"command": [sys.executable, "-S", "-c", script, *arguments], **options}


@pytest.fixture
def start_with(start_phone, model):
    model.policy = decide_each("fanout", worker="coder")
    return lambda worker, **config: start_phone(model, workers={"coder": worker}, **config)


def result(phone, count=1):
    eventually(lambda: len(phone.events("job.finished")) >= count)
    phone.wait()
    return phone.last.whole


def processes(file):
    wait_until(file.exists)
    return [int(pid) for pid in file.read_text().split()]


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_task_goes_in_on_standard_input_untouched_and_the_result_returns_on_its_flow(start_with, tmp_path):
    script = "import os, sys; print(sys.stdin.read(), sys.argv[1:], os.getcwd(), sep='|')"
    phone = start_with(python(script, "$HOME; *", cwd=str(tmp_path)))
    task = "fix it; touch made-by-a-shell $(touch made-by-a-shell) é"

    assert phone.says(task)[:2] == ["Got it, one moment.", "Handed to coder."]
    assert result(phone) == f"coder finished\n{task}|['$HOME; *']|{tmp_path.resolve()}"
    assert not (tmp_path / "made-by-a-shell").exists()
    kinds = phone.gateway.kinds(phone.events("inbound.received")[0].flow_id)
    assert kinds[kinds.index("job.finished") + 1] == "reply.requested"


@pytest.mark.parametrize(
    ("worker", "told"),
    [
        (python("import sys; print('so far'); sys.exit('no such branch')"), "exit status 1\nso far\nno such branch"),
        (python("import os; os.kill(os.getpid(), 9)"), "killed by signal 9\n(no output)"),
        ({"command": ["/no/such/program"]}, "it could not be started\n[Errno 2] No such file or directory"),
    ],
)
def test_a_failure_comes_back_with_its_cause(start_with, worker, told):
    phone = start_with(worker)
    phone.says("fix it")
    assert result(phone).startswith(f"coder failed: {told}")


def test_at_its_time_limit_the_whole_group_is_killed_and_the_output_so_far_comes_back(start_with, tmp_path):
    phone = start_with(python(STUCK, timeout_s=60))
    phone.says(str(tmp_path / "pids"))
    pids = processes(tmp_path / "pids")
    assert not any(map(gone, pids))

    phone.wait(60)
    assert result(phone) == "coder failed: it was stopped at its limit of 1 min\nhalf done"
    wait_until(lambda: all(map(gone, pids)))


def test_a_child_left_behind_neither_delays_the_result_nor_lives_on(start_with, tmp_path):
    phone = start_with(python(WITH_A_CHILD))
    phone.says(str(tmp_path / "pids"))

    assert result(phone) == "coder finished\nhalf done"
    wait_until(lambda: all(map(gone, processes(tmp_path / "pids"))))


def test_four_run_at_once_and_a_fifth_waits_its_turn(start_with, tmp_path):
    phone = start_with(python("import os, time\npath = input()\nwhile not os.path.exists(path): time.sleep(0.05)"))
    for task in range(5):
        phone.says(str(tmp_path / str(task)))
    assert (len(phone.events("work.requested")), len(phone.events("job.tried"))) == (5, 4)

    (tmp_path / "2").touch()
    eventually(lambda: len(phone.events("job.tried")) == 5)
    assert len(phone.events("job.finished")) == 1


def test_of_a_flood_of_output_the_end_is_kept(start_with):
    phone = start_with(
        python("import sys\nfor s in sys.stderr, sys.stdout: print('x' * 20_000_000, 'the end', file=s)")
    )
    phone.says("fix it")

    told = result(phone)
    assert "(only the last 256 KiB)" in told and told.rstrip().endswith("the end") and len(told) < 270_000


def test_the_gateway_s_secrets_are_not_in_its_environment_unless_kept(start_with, model, monkeypatch):
    key = model.settings["api_key"]
    variables = {"BOT": FakeTelegram.token, "KEY": key, "SHARED_KEY": key, "PLAIN": "a harmless value"}
    variables |= {"HEADER": "Bearer the-ci-token", "PART": FakeTelegram.token.partition(":")[2]}
    for name, value in variables.items():
        monkeypatch.setenv(f"GIVEN_{name}", value)
    script = "import json, os; print(json.dumps({k: v for k, v in os.environ.items() if k.startswith('GIVEN_')}))"
    phone = start_with(python(script, keep_env=["GIVEN_SHARED_KEY"]), sources={"ci": {"token": "the-ci-token"}})

    phone.says("fix it")
    seen = json.loads(result(phone).removeprefix("coder finished"))
    assert seen == {"GIVEN_SHARED_KEY": "(hidden)", "GIVEN_PLAIN": "a harmless value"}


def test_a_restart_ends_a_task_and_says_so_and_does_not_run_it_again(start_with, tmp_path):
    phone = start_with(python(STUCK))
    phone.says(str(tmp_path / "pids"))
    pids = processes(tmp_path / "pids")

    phone.restart()
    assert result(phone).startswith("coder failed: it was cut short by a restart, and was not run again")
    wait_until(lambda: all(map(gone, pids)))
    assert processes(tmp_path / "pids") == pids


@pytest.mark.parametrize("live_chat", ["slack"], indirect=True)
def test_a_gateway_that_is_killed_takes_its_workers_with_it_and_owns_up(live_chat, hushgate, model, tmp_path):
    model.policy = decide_each("fanout", worker="coder")
    hushgate.configure(
        **platforms(live_chat), agent=model.settings, workers={"coder": python(STUCK, cwd=str(tmp_path))}
    )
    gateway = hushgate.start()
    wait_until(lambda: live_chat.listeners)
    live_chat.owner_says("pids")
    pids = processes(tmp_path / "pids")
    wait_until(lambda: len(psutil.Process(gateway.process.pid).children()) == 2)

    gateway.kill()
    wait_until(lambda: all(map(gone, pids)))
    hushgate.start()
    wait_until(lambda: any("cut short by a restart" in message.text for message in live_chat.messages))
    assert processes(tmp_path / "pids") == pids
