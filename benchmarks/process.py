"""Servers as child processes, each on a loopback port and in a temporary folder of its own."""

import http.client
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

import psutil

from tests.support.harness import write_config
from tests.support.process import CHECKOUT, Failed, wait_until
from tests.support.redis_server import free_port

HOST = "127.0.0.1"
HUSHGATE = (sys.executable, "-m", "hushgate")
# HUSHGATE_URL and its like would aim a command at the user's real gateway. And an installed copy has bytecode.
_UNWANTED = ("HUSHGATE_", "GATEWAY_", "FALLBACK_", "PYTHONDONTWRITEBYTECODE")
_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(_UNWANTED)}


class Server(ABC):
    """A context manager: answering inside, stopped and removed outside."""

    post_path: str
    ready_path: str

    def __init__(self) -> None:
        self.token = secrets.token_hex(16)

    @abstractmethod
    def prepare(self) -> list[str]:
        """Writes its config into `folder`, and returns its command line."""

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            self.folder = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="hushgate-benchmark-")))
            self.port = free_port()
            command = self.prepare()
            log = resources.enter_context((self.folder / "log").open("wb"))
            self.launched_at = time.perf_counter()
            self.process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=log, cwd=CHECKOUT, env=_ENVIRONMENT)
            resources.callback(self._stop)
            wait_until(self._answers, "the server to start", every=0.005)
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def _answers(self) -> bool:
        if self.process.poll() is not None:
            raise Failed(f"the server exited: {(self.folder / 'log').read_text()[-1000:]}")
        try:
            return self._exchange("GET", self.ready_path, None)[0] == 200
        except ConnectionError:
            return False

    def _stop(self) -> None:
        if self.process.poll() is None:
            self.process.terminate()
            try:
                self.process.wait(15)
            except psutil.TimeoutExpired:
                self.process.kill()
                self.process.wait()

    def _exchange(self, method: str, path: str, body: str | None) -> tuple[int, bytes]:
        with closing(http.client.HTTPConnection(HOST, self.port, timeout=60)) as connection:
            headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def call(self, method: str, path: str, body: object = None, *, expect: int = 200) -> Any:
        try:
            status, answer = self._exchange(method, path, None if body is None else json.dumps(body))
        except (OSError, http.client.HTTPException) as error:
            raise Failed(f"{method} {path}: {error}") from None
        if status != expect:
            raise Failed(f"{method} {path} answered {status}: {answer[:300]!r}")
        return json.loads(answer)

    def cpu_seconds(self) -> float:
        times = self.process.cpu_times()
        return times.user + times.system

    def memory_mb(self) -> float:
        return self.process.memory_info().rss / 1e6

    def wait_until_decided(self) -> None:  # noqa: B027
        """For a server that works on after it has answered."""


class Gateway(Server):
    post_path = "/v1/messages"
    ready_path = "/healthz"

    def __init__(self, **config: object) -> None:
        super().__init__()
        self._config = config

    def prepare(self) -> list[str]:
        http = {"listen": f"{HOST}:{self.port}", "token": self.token}
        return [*HUSHGATE, "run", "--config", str(write_config(self.folder, http=http, **self._config))]

    def post(self, body: object) -> Any:
        return self.call("POST", self.post_path, body, expect=202)

    def counts(self) -> dict[str, Any]:
        return self.call("GET", "/v1/status")["counts"]

    def wait_until_decided(self) -> None:
        wait_until(lambda: not self.counts()["undecided"], "every input to be decided", 120, every=0.05)

    def command(self, *arguments: str, check: bool = True) -> tuple[float, bytes]:
        return run_command(self.folder / "config.yaml", *arguments, check=check)


def run_command(config: Path, *arguments: str, check: bool = True) -> tuple[float, bytes]:
    """The wall time in seconds of `hushgate ARGUMENTS`, and its output."""
    environment = _ENVIRONMENT | {"HUSHGATE_CONFIG": str(config)}
    started = time.perf_counter()
    try:
        done = subprocess.run([*HUSHGATE, *arguments], capture_output=True, cwd=CHECKOUT, env=environment, timeout=600)
    except subprocess.TimeoutExpired as error:
        raise Failed(str(error)) from None
    seconds = time.perf_counter() - started
    if done.returncode and (check or not done.stdout):
        raise Failed(f"`hushgate {' '.join(arguments)}` failed: {(done.stderr or done.stdout).decode()[-1000:]}")
    return seconds, done.stdout


def replay(lines: list[dict[str, Any]]) -> tuple[float, dict[str, Any]]:
    """The wall time and the report of `hushgate replay` with default settings."""
    with tempfile.TemporaryDirectory(prefix="hushgate-benchmark-") as name:
        file = Path(name, "messages.jsonl")
        file.write_text("\n".join(map(json.dumps, lines)))
        seconds, output = run_command(write_config(Path(name)), "replay", "--file", str(file), "--json")
    return seconds, json.loads(output)
