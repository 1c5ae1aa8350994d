import ipaddress
import os
import shutil
import signal
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import hypothesis
import pytest

from actors.runtime.clock import SimulatedClock
from tests.support.harness import START, InProcess, configured, load_settings
from tests.support.process import Installation
from tests.support.redis_server import RedisServer
from tests.support.standins.telegram import FakeTelegram

# Every shared fixture is here or in one of these, so no test imports one.
pytest_plugins = [
    f"tests.support.{name}" for name in ("browser", "chats", "full_disk", "judging", "phones", "timeline", "triaging")
]

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
hypothesis.settings.register_profile("thorough", deadline=None, database=None, max_examples=3000)
hypothesis.settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


def _only_loopback(event, arguments):
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event == "socket.getaddrinfo":
        host = arguments[0]
    else:
        return
    try:
        local = host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        local = False
    if not local:
        raise PermissionError(f"the tests stay on loopback, and {host} is not on it")


sys.addaudithook(_only_loopback)

# A shell starts a background job with SIGINT ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    config.addinivalue_line("markers", "config(**keys): for each gateway or timeline that the test starts")


def pytest_sessionfinish(session):
    """A test that is skipped in CI is a test that nobody runs."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") == "true" and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nWith CI=true, a skipped test fails the run.", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def needs():
    """`needs("redis-server")` returns the program's path, or skips the test if it is not installed."""
    listed = Path(__file__).with_name("programs.txt").read_text()

    def find(program):
        assert f"\n{program} " in listed, f"list {program} in tests/programs.txt, so that `make test` installs it"
        return shutil.which(program) or pytest.skip(f"{program} is not installed")

    return find


@pytest.fixture(autouse=True)
def no_ambient_settings(monkeypatch, tmp_path):
    """No test may find the developer's own config, store or gateway."""
    for name in list(os.environ):
        if name.startswith(("HUSHGATE_", "GATEWAY_", "FALLBACK_", "OPENAI_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg-config"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg-state"))
    if sys.platform == "darwin":
        monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(autouse=True)
def no_leaked_threads():
    before = set(threading.enumerate())
    yield
    started = {t for t in set(threading.enumerate()) - before if not isinstance(t, threading._DummyThread)}
    for thread in started:
        thread.join(5)
    assert not [thread.name for thread in started if thread.is_alive()]


@pytest.fixture
def clock():
    return SimulatedClock(START)


@pytest.fixture
def telegram(clock):
    with FakeTelegram(monotonic=clock.monotonic, now=lambda: clock.now().timestamp()) as server:
        yield server


@pytest.fixture
def start_gateway(request, tmp_path, clock, telegram):
    """Starts the production wiring with these config keys. Each call uses the same data folder."""
    with ExitStack() as running:

        def start(**config):
            settings = load_settings(
                tmp_path,
                **{"platforms": {"telegram": {**telegram.settings, "listen": False}}, **configured(request, config)},
            )
            return running.enter_context(InProcess(settings, clock))

        yield start


@pytest.fixture
def gateway(start_gateway):
    return start_gateway()


@pytest.fixture
def live_telegram():
    """For a gateway in a process of its own, which lives in real time."""
    with FakeTelegram() as server:
        yield server


@pytest.fixture
def hushgate(tmp_path):
    with Installation(tmp_path) as installation:
        yield installation


@pytest.fixture
def start_redis(needs, tmp_path):
    """Takes redis-server's own options."""
    servers = []

    def start(*options):
        servers.append(RedisServer(needs("redis-server"), tmp_path / f"redis-{len(servers)}", options))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()
