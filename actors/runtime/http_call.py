"""One request to a URL from the config. The URL may hold a secret, so no word about a failure quotes it."""

from typing import NamedTuple

import aiohttp

_TIMEOUT_SECONDS = 10


class Failure(NamedTuple):
    why: str
    refused: bool = False
    """The same request is likely to get the same answer."""


async def call(
    method: str, url: str, body: bytes | None = None, headers: dict[str, str] | None = None
) -> Failure | None:
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TIMEOUT_SECONDS)) as session,
            session.request(method, url, data=body, headers=headers, allow_redirects=False) as response,
        ):
            status = response.status
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        return Failure(f"it did not answer ({type(error).__name__})")
    if 200 <= status < 300:
        return None
    return Failure(f"it answered {status}", refused=status < 500 and status not in (408, 429))
