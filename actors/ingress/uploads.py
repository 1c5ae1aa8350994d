"""Reads requests that carry files. Each file goes to disk as it arrives, so a request holds only its words."""

import asyncio
import binascii
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError

from actors.ingress.bodies import cut_short_is_bad_input
from actors.ingress.reception import Reception
from actors.runtime.arrivals import Arrivals
from protocols.encoding import decode_text, last_bytes
from protocols.files import MAX_FILE_BYTES, MAX_FILES, TOO_LARGE, File, file_name
from protocols.formats.wire import MAX_FORM_BYTES, MAX_FORM_FIELDS, TAIL_BYTES, Attached
from protocols.intake import MAX_REQUEST_BYTES, MAX_TEXT_BYTES, BadInput, TooLarge
from stream.files import Incoming

FORM = "multipart/form-data"
_CHUNK = 64 * 1024
_SECONDS = 600
_MAX_BASE64_BYTES = MAX_FILES * MAX_FILE_BYTES * 4 // 3
_BASE64_KEY = re.compile(rb'"base64"\s{0,16}:\s{0,16}"')
_NOT_BASE64 = re.compile(rb"\\[rn]|[^A-Za-z0-9+/]")


@asynccontextmanager
async def receiving(request: web.Request, reception: Reception) -> AsyncIterator[Uploads]:
    """Store the message inside it. Files that no stored message names are removed on the way out."""
    uploads = Uploads(request, reception)
    try:
        yield uploads
    finally:
        if uploads.arrivals:
            await asyncio.to_thread(uploads.arrivals.close)


class Uploads:
    """Each `read_` method suits one way of sending files, and returns the request without them."""

    def __init__(self, request: web.Request, reception: Reception) -> None:
        self._request, self._reception = request, reception
        self.arrivals = Arrivals(reception.services)
        self._tails: list[bytes] = []

    async def keep(self) -> tuple[File, ...]:
        return await asyncio.to_thread(self.arrivals.keep) if self.arrivals else ()

    async def attached(self) -> tuple[Attached, ...]:
        return tuple(map(Attached, await self.keep(), self._tails, strict=True))

    async def read_form(self, *, refuse_large: bool) -> dict[str, bytes]:
        """A part with a file name is a file, unless it is the field `message`."""
        fields: dict[str, bytes] = {}
        try:
            async with cut_short_is_bad_input(_SECONDS):
                count, reader = 0, await self._request.multipart()
                while (part := await reader.next()) is not None:
                    if (count := count + 1) > MAX_FORM_FIELDS or not isinstance(part, BodyPartReader):
                        raise BadInput(f"the form may have {MAX_FORM_FIELDS} fields, and none that is a form itself")
                    if part.name != "message" and (part.filename is not None or part.name == "file"):
                        await self._read_file(part, refuse_large)
                        continue
                    fields[name := (part.name or "")[:256]] = b""
                    while chunk := await part.read_chunk(_CHUNK):
                        fields[name] += chunk
                        _within_limit(sum(map(len, fields.values())))
        except ValueError, AssertionError, HttpProcessingError:  # aiohttp raises each of these for a broken form.
            raise BadInput("the multipart form is cut short or malformed") from None
        return fields

    async def _read_file(self, part: BodyPartReader, refuse_large: bool) -> None:
        if len(self.arrivals) == MAX_FILES:
            raise TooLarge(f"a message may have {MAX_FILES} files")
        incoming = self._begin(part.filename or "")
        while chunk := await part.read_chunk(_CHUNK):
            await self._write(incoming, chunk)
            if incoming.size > (MAX_FILE_BYTES if refuse_large else MAX_REQUEST_BYTES):
                raise TooLarge(f"{file_name(incoming.name)} is refused: {TOO_LARGE} for a file")

    async def read_raw(self, name: str) -> bytes:
        """The body is a file if it has a name, is too long for a text, or is not text."""
        body, incoming = b"", self._begin(name) if name else None
        async with cut_short_is_bad_input(_SECONDS):
            async for chunk in self._chunks(MAX_REQUEST_BYTES):
                if incoming is None and len(body := body + chunk) > MAX_TEXT_BYTES:
                    incoming, chunk, body = self._begin(""), body, b""
                if incoming:
                    await self._write(incoming, chunk)
        if b"\0" in body and "\0" in decode_text(body, self._request.headers.get("Content-Type", "")):
            await self._write(self._begin(""), body)
            return b""
        return body

    async def read_base64(self) -> bytes:
        """JSON, in which the value of each `base64` is replaced by the number of the file that it held."""
        words, unread, incoming, inside = b"", b"", None, False
        async with cut_short_is_bad_input(_SECONDS):
            async for chunk in self._chunks(_MAX_BASE64_BYTES):
                unread += chunk
                while unread:
                    if not inside:
                        start = max(0, len(words) - 64)  # The key may lie across two chunks.
                        _within_limit(len(words))
                        words, unread = words + unread, b""
                        if key := _BASE64_KEY.search(words, start):
                            words, unread = words[: key.end()] + b"%d" % len(self.arrivals), words[key.end() :]
                            inside, incoming = True, self._begin("") if len(self.arrivals) < MAX_FILES else None
                        continue
                    value, quote, rest = unread.partition(b'"')
                    content, undecoded = _from_base64(value, last=bool(quote))
                    if incoming:
                        await self._write(incoming, content)
                    if not quote:
                        unread = undecoded
                        break
                    # The padding keeps the search from finding the same key again.
                    words, unread, inside = words + b'"' + b" " * 64, rest, False
        return words

    async def _chunks(self, limit: int) -> AsyncIterator[bytes]:
        request, size = self._request, 0
        too_large = f"the request is over the limit of {limit >> 20} MiB; a file may be {MAX_FILE_BYTES >> 20} MiB"
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            body = await self._reception.body(request)
            for start in range(0, len(body), _CHUNK):
                yield body[start : start + _CHUNK]
            return
        if (request.content_length or 0) > limit:
            raise TooLarge(too_large)
        async for chunk in request.content.iter_chunked(_CHUNK):
            if (size := size + len(chunk)) > limit:
                raise TooLarge(too_large)
            yield chunk

    def _begin(self, name: str) -> Incoming:
        self._tails.append(b"")
        return self.arrivals.begin(name)

    async def _write(self, incoming: Incoming, chunk: bytes) -> None:
        self._tails[-1] = last_bytes(self._tails[-1] + chunk, TAIL_BYTES)
        await asyncio.to_thread(incoming.write, chunk)


def _within_limit(size: int) -> None:
    if size > MAX_FORM_BYTES:
        raise TooLarge(f"apart from its files, the request is over the limit of {MAX_FORM_BYTES >> 20} MiB")


def _from_base64(text: bytes, *, last: bool) -> tuple[bytes, bytes]:
    """What it stands for, and the end of it that needs the next chunk: part of a group of four, or of an escape."""
    digits = _NOT_BASE64.sub(b"", text)
    if last:
        return binascii.a2b_base64(digits[: len(digits) - (len(digits) % 4 == 1)] + b"=="), b""
    whole = len(digits) // 4 * 4
    return binascii.a2b_base64(digits[:whole]), digits[whole:] + b"\\" * text.endswith(b"\\")
