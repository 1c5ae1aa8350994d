"""The gateway as a process: signals, logging, and its exit status."""

import ctypes
import gc
import logging
import os
import queue
import shlex
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from actors.ingress.connections import raise_descriptor_limit
from actors.runtime.actor import log
from actors.runtime.clock import SystemClock
from config import loader
from config.settings import LiveSettings, Settings
from config.state import last_good
from config.state.folder import AlreadyRunning, DataFolder, Launched, RunningGateway, write_durably
from hushgate.client import Failure
from hushgate.output import warn
from hushgate.probe import probe
from hushgate.rollback import SWITCH, require_reach
from platforms.base import Host, PlatformError
from platforms.registry import open_platform
from stream.schema import StoreError, open_for_reading
from supervisors.gateway import CannotStart, Gateway, NeedsRestart, check_address, check_backend

_LOOK_SECONDS = 0.25

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class _Redacting(logging.Formatter):
    def __init__(self, redact: Callable[[str], str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._redact = redact

    def format(self, record: logging.LogRecord) -> str:
        return self._redact(super().format(record))


def serve(config: Path | None, *, takeover: bool = False, probing: bool = False) -> None:
    settings, written = last_good.load(config)
    # Before any handler is set, so that Ctrl-C still ends the checks.
    predecessor = _ready_to_take_over(settings) if takeover else None
    # The one queue that a signal handler may safely put to.
    happenings: queue.SimpleQueue[int | str] = queue.SimpleQueue()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, SWITCH):
        signal.signal(number, lambda number, _: happenings.put(number))
    raise_descriptor_limit()
    gateway = Gateway(settings, SystemClock(), give_up=happenings.put, predecessor=predecessor)
    handler = logging.StreamHandler()
    handler.setFormatter(_Redacting(gateway.redact))
    logging.basicConfig(handlers=[handler])
    log.setLevel(logging.INFO)

    try:
        with gateway:
            process = _Process(gateway, written)
            _tune_interpreter()
            if happenings.empty():  # Otherwise it is already stopping.
                _greet(gateway, config)
            if probing:
                threading.Thread(target=_probe, args=[gateway.services.folder], name="probe", daemon=True).start()
            happening = process.run(happenings)
    except (AlreadyRunning, CannotStart, StoreError) as error:
        raise Failure(str(error)) from None
    if isinstance(happening, str):
        raise Failure(gateway.redact(happening))


class _Process:
    """Follows which config the gateway runs, and keeps each once it has run healthy."""

    def __init__(self, gateway: Gateway, written: last_good.Written) -> None:
        self._gateway, self._folder = gateway, gateway.services.folder
        self._runs(written)

    def run(self, happenings: queue.SimpleQueue[int | str]) -> int | str:
        """Returns what ends it."""
        while True:
            self._keep_if_healthy()
            try:
                # Never for ever: a signal that lands on another thread is handled only when this one wakes.
                happening = happenings.get(timeout=_LOOK_SECONDS)
            except queue.Empty:
                continue
            self._keep_if_healthy()
            if happening == signal.SIGHUP:
                self._reload()
            elif happening == SWITCH:
                self._switch()
            else:
                return happening

    def _runs(self, written: last_good.Written) -> None:
        self._written, self._kept, self._gateway.refused_reload = written, False, None
        launched = Launched(written.path, written.digest, _run_as_service())
        with suppress(OSError):  # A full disk must not stop the gateway.
            write_durably(self._folder.launched, msgspec.json.encode(launched))

    def _keep_if_healthy(self) -> None:
        if not self._kept and self._gateway.runs_healthy():
            self._kept = True
            with suppress(OSError):
                last_good.Kept(self._folder).add(self._written)

    def _reload(self) -> None:
        try:
            settings, written = last_good.load(Path(self._written.path) if self._written.path else None)
            self._gateway.reload(settings)
        except (loader.ConfigError, NeedsRestart, OSError) as error:
            self._gateway.refused_reload = str(error)
            log.error("the old config stays: %s", error)
        else:
            self._runs(written)
            log.info("the config is reloaded")

    def _switch(self) -> None:
        """In this process, which has the environment that the config reads, and which a service manager knows."""
        request = self._folder.switch_request
        if not request.exists():
            return
        try:
            settings, written = last_good.load(Path(request.read_text()))
            self._gateway.check_switch(settings)
        except (loader.ConfigError, CannotStart, OSError) as error:
            write_durably(self._folder.switch_refusal, self._gateway.redact(str(error)).encode())
        else:
            self._gateway.switch(settings)
            # Before it can be kept as the newest, which would put the rejected one next in line.
            with suppress(OSError):
                last_good.Kept(self._folder).forget_after(written)
            self._runs(written)
            log.info("rolled back to %s, and listening on %s", written.path, self._gateway.url)
        request.unlink(missing_ok=True)


def _run_as_service() -> bool:
    # A service's children inherit these variables, so each is checked against this process.
    by_launchd = os.getppid() == 1 and os.environ.get("XPC_SERVICE_NAME", "0") != "0"
    return by_launchd or os.environ.get("SYSTEMD_EXEC_PID") == str(os.getpid())


def _ready_to_take_over(settings: Settings) -> RunningGateway | None:
    """Returns the gateway to stop, once all that can be tried beside it has worked."""
    folder = DataFolder(Path(settings.data_dir))
    if (running := folder.running()) is None:
        return None
    require_reach(running)
    if (launch := folder.last_launch()) and launch.service:
        raise Failure(
            f"process {running.pid} is a service, and a takeover would leave the gateway with no manager. "
            "Run `hushgate config check` and restart the service; `hushgate rollback` undoes that"
        )
    try:
        open_for_reading(folder.store, older_too=True).close()
        check_address(settings.http.listen, running.url)
        check_backend(settings)
    except (StoreError, CannotStart) as error:
        raise Failure(f"nothing was stopped: {error}") from None
    # This also loads each SDK, which would otherwise be done in the gap.
    for name in settings.deliver_to:
        try:
            with closing(open_platform(name, Host(LiveSettings(settings), SystemClock()))) as platform:
                platform.connect()
        except PlatformError as error:
            raise Failure(f"nothing was stopped: cannot deliver to {name}: {error}") from None
    return folder.running()


def _probe(folder: DataFolder) -> None:
    try:
        log.info("%s", probe(folder))
    except Failure as failure:
        log.error("%s; `hushgate rollback` returns to the last config that ran healthy", failure)


def _tune_interpreter() -> None:
    # What is loaded by now stays for good, so no collection need walk it.
    gc.freeze()
    gc.set_threshold(20_000)
    # A message crosses several threads, and at each may wait this long for a busy one to yield.
    sys.setswitchinterval(0.001)
    # glibc raises these each time a large block is freed, and each thread then keeps what its largest message took.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for threshold in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            mallopt(threshold, 1024 * 1024)


def _greet(gateway: Gateway, config: Path | None) -> None:
    settings = gateway.services.settings.current
    script = Path(sys.executable).with_name("hushgate")
    command = [str(script)] if script.exists() else [sys.executable, "-m", "hushgate"]
    example = shlex.join([*command, "send", "Hello", *(["--config", str(config.resolve())] if config else [])])
    role = "standing by" if gateway.is_standby else f"delivering to {settings.deliver_to[0]}"
    warn(f"hushgate is listening on {gateway.url} and {role}.")
    warn(f"Its data is in {settings.data_dir}. Send a first message from another terminal:\n\n    {example}\n")
