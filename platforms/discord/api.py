"""discord.py's REST client, aimed by the config and made never to wait or retry: its callers decide that."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
from discord import HTTPException, LoginFailure
from discord.gateway import DiscordWebSocket
from discord.http import HTTPClient, Ratelimit, Route
from yarl import URL

from config import platforms
from platforms.base import PlatformError
from protocols.text import one_line

TIMEOUT_SECONDS = 15
PAGE = 100
NO_MENTIONS = {"parse": [], "replied_user": False}
NO_PREVIEWS = 1 << 2
BAD_TOKEN = "Discord refused the token: check `platforms.discord.token`"
_NOT_THE_API = "the answer was not Discord's: it, or a proxy on the way, is failing"
_CANNOT_DM = {50007, 50278}
_OPENING_DMS_TOO_FAST = 40003
_UNKNOWN_MESSAGE = 10008
_DEFAULT_WAIT_SECONDS = 30


class Api(HTTPClient):
    """Made on the loop that uses it. It logs in once, and must be closed even if that fails."""

    def __init__(self, config: platforms.Discord) -> None:
        trace = aiohttp.TraceConfig()
        trace.on_request_end.append(_forestall_retry)
        super().__init__(asyncio.get_running_loop(), http_trace=trace)
        self._config = config

    def get_ratelimit(self, key: str) -> Ratelimit:
        return _NoWaiting(None)

    @asynccontextmanager
    async def calling(self, seconds: float = TIMEOUT_SECONDS) -> AsyncIterator[None]:
        """Surrounds every call, and the reading of its answer. Raises only PlatformError."""
        # The library keeps both addresses in process-wide attributes, which start out as the real service's.
        Route.BASE = str(self._config.api_url).rstrip("/")
        try:
            DiscordWebSocket.DEFAULT_GATEWAY = URL(self._config.gateway_url)
            async with asyncio.timeout(seconds):
                yield
        except LoginFailure:
            raise PlatformError("blocked", BAD_TOKEN) from None
        except HTTPException as error:
            raise self._classify(error) from None
        except TimeoutError:
            raise PlatformError("unknown", f"Discord did not answer in {seconds:g} s") from None
        except (aiohttp.ClientConnectorError, aiohttp.InvalidURL) as error:
            raise PlatformError("unreachable", self._said(error)) from None
        except (aiohttp.ClientError, OSError) as error:
            raise PlatformError("unknown", self._said(error)) from None
        except ValueError, LookupError, TypeError:  # The library hands back any page that comes with a 200.
            raise PlatformError("unknown", _NOT_THE_API) from None

    async def fetch(self, shape: type, call: Callable[[], Awaitable[object]]) -> Any:
        async with self.calling():
            if not isinstance(answer := await call(), shape):
                raise TypeError
            return answer

    async def log_in(self) -> tuple[int, int]:
        """Returns the ids of the bot and of its DM with the owner."""
        async with self.calling():
            bot = int((await self.static_login(self._config.token.reveal()))["id"])
        try:
            async with self.calling():
                return bot, int((await self.start_private_message(self._config.owner_id))["id"])
        except PlatformError as error:
            if error.fault == "rejected":
                raise PlatformError("blocked", f"{error}: check `platforms.discord.owner_id`") from None
            raise

    def _classify(self, error: HTTPException) -> PlatformError:
        said = self._said(error)
        if error.status == 401:
            return PlatformError("blocked", BAD_TOKEN)
        if error.code == _OPENING_DMS_TOO_FAST:
            return PlatformError("throttled", said, _DEFAULT_WAIT_SECONDS)
        if error.code in _CANNOT_DM:
            return PlatformError("blocked", f"{said}: share a server with the bot, and allow DMs from its members")
        if error.status in (400, 413) or error.code == _UNKNOWN_MESSAGE:
            return PlatformError("rejected", said)
        if "json" not in error.response.headers.get("Content-Type", ""):
            return PlatformError("unknown", _NOT_THE_API)
        return PlatformError("blocked" if error.status in (403, 404, 405) else "unknown", said)

    def _said(self, error: Exception) -> str:
        return one_line((str(error) or type(error).__name__).replace(self._config.token.reveal(), "(hidden)"), 200)


class _NoWaiting(Ratelimit):
    """The library's own sleeps after the call that empties a bucket, before it hands over the message's id."""

    async def acquire(self) -> None:
        pass

    def update(self, response: aiohttp.ClientResponse, *, use_clock: bool = False) -> None:
        pass

    async def __aexit__(self, *exc_info: object) -> None:
        pass


async def _forestall_retry(session: object, context: object, ended: aiohttp.TraceRequestEndParams) -> None:
    """Sees each answer before the library, which would sleep on these and try five times. No option stops that."""
    response = ended.response
    if response.status >= 500:
        raise PlatformError("unknown", f"Discord, or a proxy on the way, answered {response.status}")
    if response.status == 429:
        wait = await _retry_after(response)
        raise PlatformError("throttled", f"asked to wait {wait:g} s", wait)


async def _retry_after(response: aiohttp.ClientResponse) -> float:
    """The body is exact. The header is rounded up, but is all that Discord's proxy gives."""
    hints = [response.headers.get("Retry-After", "")]
    with suppress(ValueError, LookupError, TypeError):
        hints.insert(0, (await response.json(content_type=None))["retry_after"])
    for hint in hints:
        with suppress(ValueError, TypeError):
            if 0 < float(hint) < math.inf:
                return float(hint)
    return _DEFAULT_WAIT_SECONDS
