"""The messages that actors send each other in memory.

Mail is never stored, and is never the only copy of work: that is in the stream, so an actor that crashes loses nothing.
Each mailbox takes one union of these, which its actor matches exhaustively. A supervisor's mail refers to live nodes of
the tree, and so is declared in supervisors/supervisor.py.
"""

from msgspec import Struct


class Mail(Struct, frozen=True):
    pass


class Wake(Mail, frozen=True):
    """To a worker: there may be work for it in the store."""


class Serve(Mail, frozen=True):
    """From an HTTP server to itself: it is set up, and may now block its thread on its event loop."""


class LivenessProbe(Mail, frozen=True):
    """From a supervisor. An actor that leaves too many unread is wedged."""


# Between agent and driver. It holds ids and counts, and never a message's text.


class Launch(Struct, frozen=True):
    """What an agent was started with. The driver replaces one that differs from the config."""

    model: str | None
    prompt_revision: str
    settings_hash: int


class Poke(Mail, frozen=True):
    """Decide these. With none, just answer."""

    errand: int
    inputs: tuple[int, ...]


class Probe(Mail, frozen=True):
    """Put a made-up message to the model."""

    errand: int


class Hello(Mail, frozen=True):
    launch: Launch


class Waiting(Mail, frozen=True):
    """Something has changed: look now."""


class TurnStarted(Mail, frozen=True):
    errand: int


class Done(Mail, frozen=True):
    errand: int
    launch: Launch
    failure: str | None = None
    more: bool = False
    """Other inputs are waiting for the model."""
    tokens: int = 0


class Crashed(Mail, frozen=True):
    pass


type ToAgent = Poke | Probe
type ToDriver = Hello | Waiting | TurnStarted | Done | Crashed
