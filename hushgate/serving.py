"""The gateway as a process: signals, logging, and its exit status."""

import gc
import logging
import queue
import shlex
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from actors.kit.actor import log
from actors.kit.clock import SystemClock
from config import loader
from config.folder import AlreadyRunning
from hushgate.client import Failure
from hushgate.output import warn
from stream.schema import StoreError
from supervisors.gateway import CannotStart, Gateway, NeedsRestart


class _Redacting(logging.Formatter):
    def __init__(self, redact: Callable[[str], str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._redact = redact

    def format(self, record: logging.LogRecord) -> str:
        return self._redact(super().format(record))


def serve(config: Path | None) -> None:
    # The one queue that a signal handler may safely put to.
    happenings: queue.SimpleQueue[int | str] = queue.SimpleQueue()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: happenings.put(number))
    gateway = Gateway(loader.load(config), SystemClock(), give_up=happenings.put)
    handler = logging.StreamHandler()
    handler.setFormatter(_Redacting(gateway.redact))
    logging.basicConfig(handlers=[handler])
    log.setLevel(logging.INFO)

    with ExitStack() as running:
        try:
            running.enter_context(gateway)
        except (AlreadyRunning, CannotStart, StoreError) as error:
            raise Failure(str(error)) from None
        _tune_interpreter()
        _greet(gateway, config)
        while (happening := happenings.get()) == signal.SIGHUP:
            _reload(gateway, config)
    if isinstance(happening, str):
        raise Failure(gateway.redact(happening))


def _tune_interpreter() -> None:
    # What is loaded by now stays for good, so no collection need walk it.
    gc.freeze()
    gc.set_threshold(20_000)
    # A message crosses several threads, and at each may wait this long for a busy one to yield.
    sys.setswitchinterval(0.001)


def _greet(gateway: Gateway, config: Path | None) -> None:
    settings = gateway.services.settings.current
    script = Path(sys.executable).with_name("hushgate")
    command = [str(script)] if script.exists() else [sys.executable, "-m", "hushgate"]
    example = shlex.join([*command, "send", "Hello", *(["--config", str(config.resolve())] if config else [])])
    warn(f"hushgate is listening on {gateway.url} and delivering to {settings.deliver_to[0]}.")
    warn(f"Its data is in {settings.data_dir}. Send a first message from another terminal:\n\n    {example}\n")


def _reload(gateway: Gateway, config: Path | None) -> None:
    try:
        gateway.reload(loader.load(config))
    except (loader.ConfigError, NeedsRestart) as error:
        log.error("the old config stays: %s", error)
    else:
        log.info("the config is reloaded")
