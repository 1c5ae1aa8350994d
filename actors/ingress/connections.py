"""Bounds the connections of one HTTP port, so that idle ones cannot use up the process's file descriptors.

A port may hold its share of the descriptors. Past that, each new connection closes the one that is least likely to be
missed. Refusing the new one instead would let idle connections keep an alert out.
"""

import asyncio
import math
import resource
import socket
import time
from contextlib import suppress
from itertools import chain
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from actors.runtime.actor import log

_WANTED_DESCRIPTORS = 10_240
"""The most that macOS grants."""
_RESERVED_DESCRIPTORS = 384
"""For the store, the platforms, callbacks and workers."""
_PORTS = 2
_FIRST_REQUEST_SECONDS = 60
_LOG_EVERY_SECONDS = 60

type _Protocol = web.RequestHandler


def raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _WANTED_DESCRIPTORS)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _share_of_descriptors() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    descriptors = _WANTED_DESCRIPTORS if soft == resource.RLIM_INFINITY else soft
    return max(16, (descriptors - _RESERVED_DESCRIPTORS) // _PORTS)


class Connections:
    def __init__(self) -> None:
        self._limit = _share_of_descriptors()
        self._silent: dict[_Protocol, asyncio.TimerHandle] = {}
        """Those that have made no request yet, oldest first, each with the timer that closes it."""
        self._used: dict[_Protocol, web.Request | None] = {}
        """The rest, least recently used first, each with the request that it is in."""
        self._listening: asyncio.Server | None = None
        self._logged_at = -math.inf

    def __len__(self) -> int:
        return len(self._silent) + len(self._used)

    async def listen(self, runner: web.AppRunner, listener: socket.socket) -> None:
        loop, server, opened, forget = asyncio.get_running_loop(), runner.server, self._opened, self._forget
        assert server is not None

        class Counted(web.RequestHandler):
            def connection_made(self, transport: asyncio.BaseTransport) -> None:
                super().connection_made(transport)
                opened(self)

            def connection_lost(self, exc: BaseException | None) -> None:
                forget(self)
                super().connection_lost(exc)

        options: dict[str, Any] = {"loop": loop, "access_log": None, "auto_decompress": False}
        self._listening = await loop.create_server(lambda: Counted(server, **options), sock=listener, backlog=1024)

    def stop_listening(self) -> None:
        if self._listening:
            self._listening.close()

    @web.middleware
    async def track(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._mark_used(request.protocol, request)
        try:
            return await handler(request)
        finally:
            self._mark_used(request.protocol, None)

    def _mark_used(self, connection: _Protocol, request: web.Request | None) -> None:
        self._forget(connection)
        if connection.transport is not None:
            self._used[connection] = request

    def _opened(self, connection: _Protocol) -> None:
        timer = asyncio.get_running_loop().call_later(_FIRST_REQUEST_SECONDS, self._close, connection)
        self._silent[connection] = timer
        if len(self) <= self._limit:
            return
        self._close(self._least_needed())
        if (now := time.monotonic()) - self._logged_at >= _LOG_EVERY_SECONDS:
            self._logged_at = now
            log.warning(
                "over %d connections are open on one port, so the idlest are being closed; "
                "a higher limit on open files (ulimit -n) allows more",
                self._limit,
            )

    def _least_needed(self) -> _Protocol:
        """Never one whose message has arrived whole and is being stored."""
        # A few silent ones are senders that have only just connected.
        crowd = self._silent if len(self._silent) > self._limit // 4 else ()
        idle_or_slow = (each for each, request in self._used.items() if request is None or not request.content.is_eof())
        long_polls = (each for each, request in self._used.items() if request is not None and "wait" in request.query)
        return next(chain(crowd, idle_or_slow, long_polls, self._silent))

    def _close(self, connection: _Protocol) -> None:
        self._forget(connection)
        # An orderly close would keep the descriptor until a peer that reads nothing had taken its answer.
        if connection.transport is not None:
            connection.transport.abort()

    def _forget(self, connection: _Protocol) -> None:
        self._used.pop(connection, None)
        if timer := self._silent.pop(connection, None):
            timer.cancel()
