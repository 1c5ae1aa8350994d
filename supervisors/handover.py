"""Passes the listening socket from a gateway to the one that takes over, so that no connection is refused."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory

from config.state.folder import DataFolder
from config.values import Listen


@contextmanager
def expecting(folder: DataFolder) -> Iterator[socket.socket]:
    """For the successor, before it stops the gateway. A listener in this inbox goes on queueing connections."""
    # Not in the data folder, whose path may be too long for a socket.
    with TemporaryDirectory() as private, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as inbox:
        inbox.bind(f"{private}/inbox")
        inbox.setblocking(False)
        folder.successor.unlink(missing_ok=True)
        folder.successor.symlink_to(inbox.getsockname())
        try:
            yield inbox
        finally:
            folder.successor.unlink(missing_ok=True)


def pass_on(folder: DataFolder, listener: socket.socket, listen: Listen) -> None:
    # Most stops have no successor.
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as outbox:
        outbox.connect(str(folder.successor.readlink()))
        socket.send_fds(outbox, [_label(listen)], [listener.fileno()])


def take(inbox: socket.socket, listen: Listen) -> socket.socket | None:
    """None if the predecessor died first, or listened elsewhere."""
    try:
        label, (descriptor,), *_ = socket.recv_fds(inbox, 1024, 1)
    except BlockingIOError:
        return None
    with socket.socket(fileno=descriptor) as listener:
        return listener.dup() if label == _label(listen) else None


def _label(listen: Listen) -> bytes:
    return f"{listen.host}:{listen.port}".encode()
