"""hushgate as its users run it: real processes, real signals, real time."""

import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.harness import request, write_config

CHECKOUT = Path(__file__).parents[2]
PATIENCE_SECONDS = 60


class Failed(AssertionError):
    """A test's wait ran out, or a benchmark has no honest figure to give."""


def wait_until(condition, what="something that never happened", seconds=PATIENCE_SECONDS, every=0.02):
    """`what` may be a function, to describe how things stand once the time is up."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise Failed(what() if callable(what) else f"waited {seconds:g} s for {what}")
        time.sleep(every)
    return result


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def complaint(self):
        """The one line with which a command failed."""
        assert self.status == 1 and re.fullmatch(r"hushgate: .+\n", self.err), self
        return self.err.removeprefix("hushgate: ").strip()


class Installation:
    """One config and its data folder. Leaving the `with` block ends every gateway that it started."""

    def __init__(self, folder):
        self.folder = folder
        self.data = folder / "data"
        self.command = [sys.executable, "-m", "hushgate"]
        self.config = write_config(folder)
        self._gateways = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for gateway in self._gateways:
            gateway.kill()
            print(gateway.log)  # pytest shows it if the test failed.

    def configure(self, **config):
        write_config(self.folder, **config)

    def __call__(self, *arguments, stdin=""):
        done = subprocess.run(
            self._argv(self.command, arguments),
            input=stdin,
            cwd=self.folder,
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE_SECONDS,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return Result(done.returncode, done.stdout, done.stderr)

    def ok(self, *arguments, stdin=""):
        result = self(*arguments, stdin=stdin)
        assert result.status == 0, result
        return result

    def start(self, command=None):
        """Returns once the gateway is listening."""
        gateway = Running(self._argv(command or [*self.command, "run"]), self, f"run-{len(self._gateways)}")
        self._gateways.append(gateway)
        gateway.url = gateway.wait_for_log(r"listening on (\S+)")[1]
        return gateway

    def _argv(self, command, arguments=()):
        return [str(word) for word in (*command, *arguments, *(["--config", self.config] if self.config else []))]


class Running:
    url = None

    def __init__(self, argv, installation, name):
        self._installation = installation
        # Files, because a pipe that nobody reads would block the gateway.
        self._out, self._err = (installation.folder / f"{name}.{stream}" for stream in ("out", "err"))
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.process = subprocess.Popen(
                argv, cwd=installation.folder, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )

    @property
    def console(self):
        return self._out.read_text(errors="replace")

    @property
    def log(self):
        return self._err.read_text(errors="replace")

    @property
    def token(self):
        return (self._installation.data / "token").read_text().strip()

    def wait_for_log(self, pattern):
        wait_until(lambda: re.search(pattern, self.log) or self.process.poll() is not None, lambda: self.log)
        match = re.search(pattern, self.log)
        assert match, f"the gateway exited:\n{self.log}"
        return match

    def wait_for_console(self, text):
        wait_until(lambda: text in self.console, lambda: f"{text!r} is not on the console:\n{self.console}")

    def request(self, method, path, body=None, token=None):
        return request(self.url, method, path, body, token or self.token)

    def post(self, text, source="test", **fields):
        status, answer = self.request("POST", "/v1/messages", {"source": source, "text": text, **fields})
        assert status == 202, answer
        return answer["flowId"]

    def kinds(self, flow):
        return [event["kind"] for event in self.request("GET", f"/v1/flows/{flow}").body["events"]]

    def wait_for_receipt(self, flow):
        wait_until(lambda: "delivery.confirmed" in self.kinds(flow), lambda: self.kinds(flow))

    def stop(self, number=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(number)
        return self.process.wait(PATIENCE_SECONDS)

    def kill(self):
        self.stop(signal.SIGKILL)
