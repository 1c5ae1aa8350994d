"""Slack's Web API as the adapter and the feed both use it: no retries, no proxy, and one kind of error."""

import asyncio
import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from config import platforms
from config.values import Secret
from platforms.base import PlatformError
from protocols.deliveries import Fault
from protocols.text import one_line

Json = dict[str, Any]
Method = Callable[..., Awaitable[AsyncSlackResponse]]
TIMEOUT_SECONDS = 15
PAGE = 200
_NOT_THE_API = "the answer was not the Web API's: Slack, or a proxy on the way, is failing"
_BAD_TOKEN = (
    *("invalid_auth", "not_authed", "account_inactive", "token_revoked", "token_expired", "not_allowed_token_type"),
    *("access_denied", "accesslimited", "no_permission", "team_access_not_granted", "ekm_access_denied"),
)
_NO_DM = ("channel_not_found", "not_in_channel", "is_archived", "user_not_found", "user_disabled", "cannot_dm_bot")
_FIXES = {
    **dict.fromkeys(_BAD_TOKEN, "check `platforms.slack.{token}`"),
    **dict.fromkeys(_NO_DM, "check `platforms.slack.owner_id`"),
    "missing_scope": "give `platforms.slack.{token}` the scopes that the set-up page lists",
    "messages_tab_disabled": "turn on the Messages tab under App Home in the app's settings",
    "restricted_action": "a workspace setting forbids the app to post",
}
_TRANSIENT = ("internal_error", "fatal_error", "service_unavailable", "request_timeout", "team_added_to_org")


class SlackError(PlatformError):
    def __init__(self, fault: Fault, reason: str, retry_after: float = 0, code: str = "") -> None:
        super().__init__(fault, reason, retry_after)
        self.code = code


class Api:
    """Make it on the event loop that will use it."""

    def __init__(self, config: platforms.Slack) -> None:
        self._config = config
        self.session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_connect=10))
        self.web = self.client(config.bot_token)
        self.for_owner = self.web
        """It reads as the owner once their token has been checked, and till then as the bot."""

    def client(self, token: Secret) -> AsyncWebClient:
        # The SDK's default handler would post a message again after a dropped connection.
        web = AsyncWebClient(token.reveal(), str(self._config.api_url), session=self.session, retry_handlers=[])
        web.proxy = None  # The constructor takes one from the environment, whatever it is given.
        return web

    async def call(
        self, request: Awaitable[AsyncSlackResponse], seconds: float = TIMEOUT_SECONDS, token: str = "bot_token"
    ) -> Json:
        """`token` names the setting to blame if Slack refuses the credentials."""
        try:
            async with asyncio.timeout(seconds):
                answer = (await request).data
        except SlackApiError as error:
            raise self._refusal(error.response, token) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise SlackError("unreachable", self._safe(str(error))) from None
        except TimeoutError:
            raise SlackError("unknown", f"no answer in {seconds:g} s") from None
        except (aiohttp.ClientError, OSError) as error:
            raise SlackError("unknown", f"the connection failed ({type(error).__name__})") from None
        except SlackClientError, ValueError, AttributeError, TypeError:  # The SDK trusts a body to be an object.
            raise SlackError("unknown", _NOT_THE_API) from None
        if not isinstance(answer, dict):
            raise SlackError("unknown", _NOT_THE_API)
        return answer

    async def open_dm(self) -> str:
        try:
            return field(await self.call(self.web.conversations_open(users=self._config.owner_id)), "channel", "id")
        except SlackError as error:
            # No message is involved, so none can be at fault, or have arrived.
            instead: dict[Fault, Fault] = {"rejected": "blocked", "unknown": "unreachable"}
            error.fault = instead.get(error.fault, error.fault)
            raise

    def _refusal(self, response: object, token: str) -> SlackError:
        if not isinstance(response, AsyncSlackResponse):
            return SlackError("unknown", _NOT_THE_API)
        code = self._safe(str(response.data.get("error", ""))) if isinstance(response.data, dict) else ""
        if response.status_code == 429 or code in ("ratelimited", "rate_limited"):
            hint = str(response.headers.get("Retry-After", ""))
            wait = max(1, int(hint)) if re.fullmatch(r"[0-9]{1,5}", hint) else 30
            return SlackError("throttled", f"asked to wait {wait} s", wait, code)
        if fix := _FIXES.get(code):
            return SlackError("blocked", f"{code}: {fix.format(token=token)}", code=code)
        if not code or code in _TRANSIENT or response.status_code >= 500:
            return SlackError("unknown", code or _NOT_THE_API, code=code)
        return SlackError("rejected", code, code=code)

    def _safe(self, text: str) -> str:
        for token in filter(None, (self._config.bot_token, self._config.app_token, self._config.user_token)):
            text = text.replace(token.reveal(), "(hidden)")
        return one_line(text, 200)


async def paged(fetch: Callable[[str | None], Awaitable[Json]]) -> AsyncGenerator[list[Json]]:
    """Each page of a history or a thread. `fetch` takes the page's cursor."""
    cursor = None
    while True:
        page = await fetch(cursor)
        if not isinstance(page.get("messages"), list):
            raise SlackError("unknown", _NOT_THE_API)
        yield [message for message in page["messages"] if is_ts(text_at(message, "ts"))]
        if not (cursor := text_at(page, "response_metadata", "next_cursor")):
            return


def text_at(value: object, *path: str) -> str:
    """Empty if it is missing or not text: Slack's payloads vary, and an odd one must not stop the rest."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def objects_at(value: object, key: str) -> list[Json]:
    found = value.get(key) if isinstance(value, dict) else None
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def field(answer: Json, *path: str) -> str:
    if not (text := text_at(answer, *path)):
        raise SlackError("unknown", _NOT_THE_API)
    return text


def is_ts(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,12}\.[0-9]{6}", text))


def moment(ts: str) -> int:
    """A message's `ts` in microseconds, for comparing; 0 for anything else."""
    return int(ts.replace(".", "")) if is_ts(ts) else 0


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def plain(escaped: str) -> Json:
    return {"type": "plain_text", "text": escaped, "emoji": False}
