"""Puts the last healthy config back in its file, so that a restart keeps it, and has the gateway take it up."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from config import loader
from config.state import last_good
from config.state.folder import DataFolder, RunningGateway, write_durably
from hushgate.client import Failure
from hushgate.output import warn

SWITCH = signal.SIGUSR1
_PATIENCE_SECONDS = 240


def roll_back(folder: DataFolder, given: Path | None) -> Path:
    """Returns the config's file. A gateway that is running runs it by then."""
    running, launch, history = folder.running(), folder.last_launch(), last_good.Kept(folder)
    if running:
        require_reach(running)
    current = Path(launch.config) if running and launch and launch.config else given
    text = last_good.contents(current)
    # An edit that was never taken up is a step too: undoing it returns to what is running.
    in_force = not running or not launch or launch.digest == last_good.Written(None, text).digest
    target = next((each for each in history.newest_first() if each.text != text or not in_force), None)
    if target is None:
        raise Failure(f"nothing was stopped: no earlier config has run healthy on {folder.path}")
    path = Path(target.path) if target.path else current or folder.path / "defaults.yaml"
    with _restored(path, target.text):
        if running:
            _have_it_switch(folder, running, path)
        else:
            loader.load(path)
            history.forget_after(target)
    return path


def require_reach(running: RunningGateway) -> None:
    if not running.can_be_signalled:
        raise Failure("nothing was stopped: the gateway runs in another container; run this command there")


@contextmanager
def _restored(path: Path, text: bytes) -> Iterator[None]:
    """What the file held is saved beside it, and is put back if the body fails."""
    path, existed = path.resolve(), path.exists()
    rejected = path.read_bytes() if existed else b""
    if existed and rejected == text:
        yield
        return
    when, which = time.strftime("%Y%m%d-%H%M%S"), last_good.Written(None, rejected).digest[:6]
    saved = path.with_name(f"{path.name}.rejected-{when}-{which}")
    try:
        if existed:
            with path.open("r+b") as file:
                write_durably(saved, rejected)
                _overwrite(file, text)
        else:
            write_durably(path, text)
    except OSError as error:
        raise Failure(f"nothing was stopped: cannot put the config back in {path}: {error.strerror}") from None
    try:
        yield
    except (_Refused, loader.ConfigError) as error:
        if existed:
            with path.open("r+b") as file:
                _overwrite(file, rejected)
        (saved if existed else path).unlink()
        raise Failure(f"nothing was stopped: the earlier config cannot run: {error}") from None
    finally:
        if saved.exists():
            warn(f"What {path} held is now in {saved.name}.")


def _overwrite(file: BinaryIO, text: bytes) -> None:
    """In place, so that it keeps its owner and its mode. It is never empty, which would load as the defaults."""
    file.write(text)
    file.truncate()
    os.fsync(file.fileno())


class _Refused(Exception):
    pass


def _have_it_switch(folder: DataFolder, running: RunningGateway, path: Path) -> None:
    folder.switch_refusal.unlink(missing_ok=True)
    write_durably(folder.switch_request, str(path.absolute()).encode())
    os.kill(running.pid, SWITCH)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while folder.switch_request.exists():
        if time.monotonic() > deadline or not folder.is_locked():
            raise Failure(
                f"process {running.pid} did not take up {path}, which holds the earlier config; start it again"
            )
        time.sleep(0.02)
    if folder.switch_refusal.exists():
        raise _Refused(folder.switch_refusal.read_text())
