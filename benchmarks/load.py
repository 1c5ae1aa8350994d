"""The load generator: a process of its own on raw sockets, so that it leaves the processor to the server."""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import uvloop

from benchmarks.process import HOST, Server
from tests.support.process import CHECKOUT, Failed

CONNECTIONS = 64
_PATIENCE_SECONDS = 60
_LIFETIME = timedelta(minutes=4)
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)

# Each item's number takes the place of `#`, a reading that never repeats that of `^`, and a time that moves with the
# clock, four minutes ahead as Prometheus has it, that of `@`.
MESSAGE = {"source": "load", "id": "message-#", "text": "Job # failed on worker 7: exit status 1"}
OBSERVATION = {
    "source": "monitor",
    "text": "The disk of host-# is 91% full",
    "evidence": {"anomalyId": "disk/host-#", "severity": "warning", "evidence": {"used": 91}},
}
ALERT = {
    "annotations": {"description": "Under a tenth of /var is free.", "summary": "The disk of host-# is nearly full"},
    "endsAt": "@",
    "startsAt": "2025-01-06T09:00:00.123Z",
    "generatorURL": "http://prometheus.example:9090/graph?g0.expr=disk_used_ratio+%3E+0.9&g0.tab=1",
    "labels": {"alertname": "DiskFull", "instance": "host-#", "job": "node", "mount": "/var", "severity": "warning"},
}


class Load(NamedTuple):
    item: dict[str, object]
    seconds: float
    items: int = 2_000_000
    """It ends at this many, or when the time is up."""
    distinct: int | None = None
    """The numbers wrap round at this."""
    batch: int | None = None
    """Items to an array. None posts bare objects."""
    path: str | None = None
    """In place of the server's usual one."""


class Outcome(NamedTuple):
    started_at: float
    """By `time.monotonic`, which processes share."""
    accepted: int
    refused: int


@contextmanager
def running(server: Server, load: Load) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=CHECKOUT) as generator:
        try:
            order = [server.port, load.path or server.post_path, server.token, load]
            print(json.dumps(order), file=generator.stdin, flush=True)
            yield generator
        finally:
            generator.kill()


def run(server: Server, load: Load) -> Outcome:
    with running(server, load) as generator:
        if not (output := generator.stdout.read()):
            raise Failed("the load generator failed")
    return Outcome(*json.loads(output))


class _Feed:
    def __init__(self, path: str, token: str, load: Load) -> None:
        self.started_at = time.monotonic()
        self.accepted = self.refused = 0
        self._load, self._size, self._issued = load, load.batch or 1, 0
        self._item = json.dumps(load.item).encode()
        self._head = (
            f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: Bearer {token}\r\n"
            "Content-Type: application/json\r\nContent-Length: %d\r\n\r\n"
        ).encode()

    def next_request(self) -> bytes | None:
        load, first = self._load, self._issued
        if first >= load.items or time.monotonic() - self.started_at > load.seconds:
            return None
        self._issued += self._size
        item, wrap = self._item, load.distinct or load.items + self._size
        if b"@" in item:
            item = item.replace(b"@", (datetime.now(UTC) + _LIFETIME).isoformat(timespec="milliseconds").encode())
        item = item.replace(b"^", b"%d" % first)
        items = b",".join([item.replace(b"#", b"%d" % (n % wrap)) for n in range(first, self._issued)])
        body = b"[%b]" % items if load.batch else items
        return self._head % len(body) + body

    def answered(self, status: int) -> None:
        if 200 <= status < 300:
            self.accepted += self._size
        else:
            self.refused += self._size


class _Connection(asyncio.Protocol):
    """One request at a time, as real senders do: no pipelining."""

    def __init__(self, feed: _Feed) -> None:
        self.done = asyncio.get_running_loop().create_future()
        self._feed, self._buffer = feed, b""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._send()

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        head, ended, body = self._buffer.partition(b"\r\n\r\n")
        if ended and len(body) >= int(_LENGTH.search(head)[1]):
            self._buffer = b""
            self._feed.answered(int(head[9:12]))
            self._send()

    def connection_lost(self, error: Exception | None) -> None:
        if not self.done.done():
            self.done.set_exception(error or ConnectionError("the server closed a connection"))

    def _send(self) -> None:
        if request := self._feed.next_request():
            self._transport.write(request)
        else:
            self.done.set_result(None)
            self._transport.close()


async def _generate(port: int, path: str, token: str, load: Load) -> Outcome:
    feed = _Feed(path, token, load)

    async def converse() -> None:
        _, connection = await asyncio.get_running_loop().create_connection(lambda: _Connection(feed), HOST, port)
        await connection.done

    async with asyncio.timeout(load.seconds + _PATIENCE_SECONDS):
        await asyncio.gather(*(converse() for _ in range(CONNECTIONS)))
    return Outcome(feed.started_at, feed.accepted, feed.refused)


if __name__ == "__main__":
    *target, fields = json.loads(input())
    print(json.dumps(uvloop.run(_generate(*target, Load(*fields)))))
