"""One request to a URL from the config. The URL may hold a secret, so no word about a failure quotes it."""

from collections.abc import Callable
from typing import NamedTuple

import aiohttp

_TIMEOUT_SECONDS = 10
_BODY_BYTES = 1024


class Failure(NamedTuple):
    why: str
    refused: bool = False
    """The same request is likely to get the same answer."""


async def call(
    method: str,
    url: str,
    body: bytes | None = None,
    headers: dict[str, str] | None = None,
    judge: Callable[[bytes], Failure | None] | None = None,
) -> Failure | None:
    """`judge` is given the start of a 2xx answer's body, for services that refuse there and not in the status."""
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TIMEOUT_SECONDS)) as session,
            session.request(method, url, data=body, headers=headers, allow_redirects=False) as response,
        ):
            status, start = response.status, b""
            while judge and len(start) < _BODY_BYTES and (more := await response.content.read(_BODY_BYTES)):
                start += more
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        return Failure(f"it did not answer ({type(error).__name__})")
    if 200 <= status < 300:
        return judge(start) if judge else None
    return Failure(f"it answered {status}", refused=status < 500 and status not in (408, 429))
