"""Reads request bodies, within limits on each one's size and on all the large ones together."""

import asyncio
import gzip
import io
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from protocols.intake import MAX_REQUEST_BYTES, BadInput, TooLarge
from stream.store import Unavailable

SMALL_BYTES = 256 * 1024
MAX_BYTES_IN_FLIGHT = 128 * 1024 * 1024
_UPLOAD_SECONDS = 120
_TOO_LARGE = f"the request is over the limit of {MAX_REQUEST_BYTES >> 20} MiB"
_BODY = web.RequestKey("body", bytes)


@asynccontextmanager
async def cut_short_is_bad_input(seconds: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except web.RequestPayloadError, ConnectionError:
        raise BadInput("the body is cut short") from None
    except TimeoutError:
        raise BadInput(f"the body took over the limit of {seconds} s to arrive") from None


class Bodies:
    def __init__(self) -> None:
        self._bytes_in_flight = 0

    async def read(self, request: web.Request) -> bytes:
        stated, encoding = request.content_length, request.headers.get("Content-Encoding", "identity").lower()
        small = stated is not None and stated <= SMALL_BYTES and encoding == "identity"
        if small and request.content.is_eof():  # The usual case, which needs no timer.
            return await request.read()
        async with cut_short_is_bad_input(_UPLOAD_SECONDS):
            if small:
                return await request.read()
            # A signed body is read once for its signature, and again by its route.
            if _BODY not in request:
                request[_BODY] = await self._read_large(request, encoding)
            return request[_BODY]

    async def _read_large(self, request: web.Request, encoding: str) -> bytes:
        """It counts as it arrives, since a stated length costs its sender nothing, and until it is answered."""
        if encoding not in ("identity", "gzip"):
            raise BadInput("the only Content-Encoding that is read is gzip")
        if (request.content_length or 0) > MAX_REQUEST_BYTES:
            raise TooLarge(_TOO_LARGE)
        chunks: list[bytes] = []
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            self._bytes_in_flight, held = self._bytes_in_flight + size - held, size
            if size > MAX_REQUEST_BYTES:
                raise TooLarge(_TOO_LARGE)
            if size > SMALL_BYTES and self._bytes_in_flight > MAX_BYTES_IN_FLIGHT:
                raise Unavailable(f"overloaded: over {MAX_BYTES_IN_FLIGHT >> 20} MiB of requests are being stored")

        if handling := asyncio.current_task():
            handling.add_done_callback(lambda _: hold(0))
        async for chunk in request.content.iter_any():
            hold(held + len(chunk))
            chunks.append(chunk)
        body = b"".join(chunks)
        if encoding == "gzip":
            hold(len(body := await asyncio.to_thread(_unpacked, body)))
        return body


def _unpacked(packed: bytes) -> bytes:
    """Not left to aiohttp, which goes on unpacking a refused body to its end."""
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(packed)).read(MAX_REQUEST_BYTES + 1)
    except OSError, EOFError, zlib.error:
        raise BadInput("the body is cut short, or is not in its stated Content-Encoding") from None
