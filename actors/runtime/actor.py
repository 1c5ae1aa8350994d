"""The base of every actor: a thread with a mailbox, which handles one message at a time.

A subclass fills in `setup`, `handle` and `teardown`. However the actor ends, by request or by an exception, its
supervisor hears of it exactly once, and decides whether to start another.
"""

import logging
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, cast

import pykka

from protocols.mail import LivenessProbe, Mail
from protocols.reports import Problem
from stream.store import Generation

log = logging.getLogger("hushgate")


class StartContext(NamedTuple):
    """What a supervisor hands to each child that it starts."""

    generation: Generation
    on_exit: Callable[[BaseException | None], None]
    born: list[Actor[Any]]
    """pykka hands out references only, and a supervisor must see into an actor that cannot answer one."""


class Actor[M: Mail](pykka.ThreadingActor):
    # A thread cannot be killed, so a wedged one must not keep the process from exiting.
    use_daemon_thread = True

    exclusive: ClassVar[bool] = False
    """It holds a socket or a file that two must never share, so a wedged one can have no successor."""

    def __init__(self, context: StartContext) -> None:
        super().__init__()
        self.generation, self._on_exit = context.generation, context.on_exit
        context.born.append(self)
        self.thread: threading.Thread | None = None
        self.ready = threading.Event()
        self.stopping = False
        self.busy = True
        self.probed = False
        """A probe is waiting for an answer."""
        self._error: BaseException | None = None

    # For subclasses. The first three run on the actor's own thread, the rest on any.

    def setup(self) -> None:
        pass

    def handle(self, message: M) -> None:
        raise TypeError(f"{self.generation.name} takes no mail")

    def teardown(self) -> None:
        """Runs after a failed `setup` too."""

    def interrupt(self) -> None:
        """Cuts short a slow call, when the actor has not stopped in time."""

    def describe(self) -> dict[str, Any]:
        return {}

    def problems(self) -> list[Problem]:
        return []

    # For other threads.

    @property
    def crashed(self) -> bool:
        return self._error is not None

    def tell(self, message: M | LivenessProbe) -> None:
        """Mail to a dead actor is dropped: it is never the only copy of work."""
        try:
            self.actor_ref.tell(message)
        except pykka.ActorDeadError:
            log.debug("%s is gone", self.generation.name)

    def probe(self) -> None:
        self.probed = True
        self.tell(LivenessProbe())

    def request_stop(self) -> None:
        self.stopping = True
        self.actor_ref.stop(block=False)

    def join(self, seconds: float) -> bool:
        """Joins the thread, since pykka calls an actor dead while it still holds its resources."""
        self.ready.wait(seconds if self.thread is None else 0)
        if self.thread is not None:
            self.thread.join(seconds)
        return self.thread is not None and not self.thread.is_alive()

    def mailbox_depth(self) -> int:
        return cast("queue.Queue[object]", self.actor_inbox).qsize()

    def stack(self) -> list[str]:
        frame = sys._current_frames().get(self.thread.ident or 0) if self.thread else None
        if frame is None or not self.busy:
            return []
        return [f"{call.filename}:{call.lineno} in {call.name}" for call in traceback.extract_stack(frame)]

    # pykka's hooks.

    def on_start(self) -> None:
        self.thread = threading.current_thread()
        self.thread.name = f"{self.generation.name}#{self.generation.number}"
        self._guarded(self.setup)
        self.ready.set()

    def on_receive(self, message: M | LivenessProbe) -> None:
        if isinstance(message, LivenessProbe):
            self.probed = False
        elif not self.stopping:
            self._guarded(lambda: self.handle(message))

    def on_stop(self) -> None:
        self._guarded(self.teardown)
        self._on_exit(self._error)

    def _guarded(self, step: Callable[[], None]) -> None:
        self.busy = True
        try:
            step()
        except BaseException as error:  # pykka would answer CancelledError or SystemExit by stopping every actor.
            self._error = self._error or error
            self.request_stop()
        finally:
            self.busy = False
