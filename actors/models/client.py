"""One call to a model on any OpenAI-compatible server. The SDK makes this slow to import."""

from typing import Any
from urllib.parse import urlsplit

import httpx2
import msgspec
import openai

from config.models import Server
from protocols.model_calls import Completion, estimate_tokens

_HEADERS = ("host", "accept", "accept-encoding", "connection", "content-type", "content-length", "user-agent")


class _Content(msgspec.Struct):
    content: str | None = None


class _Choice(msgspec.Struct):
    message: _Content


class _Usage(msgspec.Struct):
    total_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None


class Client:
    def __init__(self, model: str, server: Server, section: str, timeout: float) -> None:
        """`section` is where the config holds `server`, so that an error can point there."""
        self._model, self._server, self._section = model, server, section
        # No ambient variable may redirect us: not a proxy's, nor those from which the SDK adds headers.
        transport = httpx2.AsyncClient(trust_env=False, event_hooks={"request": [self._own_headers_only]})
        self._client = openai.AsyncOpenAI(
            base_url=str(server.base_url),
            api_key="set by the hook",
            timeout=openai.Timeout(timeout, connect=min(timeout, 5)),
            max_retries=0,
            http_client=transport,
        )

    async def close(self) -> None:
        await self._client.close()

    async def complete(self, messages: list[dict[str, str]], schema: dict[str, object]) -> Completion:
        """`schema` is that of a good answer, for a server that can enforce one."""
        asked = estimate_tokens(*(message["content"] for message in messages))
        body = {"model": self._model, "messages": messages, **_options(self._server, schema)}
        try:
            # Raw, since the SDK passes on HTML, or an error inside a 200, as if it were a completion.
            response = await self._client.post("/chat/completions", cast_to=httpx2.Response, body=body)
            completion = msgspec.json.decode(response.content, type=_Completion)
        except openai.APIConnectionError as error:
            what = "timed out" if isinstance(error, openai.APITimeoutError) else "cannot be reached"
            # A server that took the prompt may bill for it.
            unsent = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            return Completion("", 0 if unsent else asked, f"the model's server {what}")
        except openai.APIStatusError as error:
            return Completion("", 0, _refusal(error, self._section))
        except openai.OpenAIError, msgspec.DecodeError, UnicodeError, RecursionError:
            return Completion("", 0, "the model's server answered with something that is not a completion")
        if not completion.choices:
            return Completion("", 0, "the model's server answered 200 with no completion")
        text = completion.choices[0].message.content or ""
        reported = completion.usage.total_tokens if completion.usage else None
        return Completion(text, max(0, reported or 0) or asked + estimate_tokens(text))

    async def _own_headers_only(self, request: httpx2.Request) -> None:
        for name in [name for name in request.headers if name not in _HEADERS]:
            del request.headers[name]
        request.headers["host"] = request.url.netloc.decode()
        if self._server.api_key:
            request.headers["authorization"] = f"Bearer {self._server.api_key.reveal()}"


def _options(server: Server, schema: dict[str, object]) -> dict[str, Any]:
    parameter = server.token_parameter
    if parameter == "auto":
        # OpenAI's reasoning models refuse the old name, and Ollama knows no other.
        parameter = (
            "max_completion_tokens" if urlsplit(str(server.base_url)).hostname == "api.openai.com" else "max_tokens"
        )
    options: dict[str, Any] = {parameter: server.max_tokens}
    if server.response_format == "json_object":
        options["response_format"] = {"type": "json_object"}
    elif server.response_format == "json_schema":
        named = {"name": "answer", "strict": True, "schema": schema}
        options["response_format"] = {"type": "json_schema", "json_schema": named}
    return options


def _refusal(error: openai.APIStatusError, section: str) -> str:
    status, marks = error.status_code, f"{error.type} {error.code}"
    if status == 402 or any(
        mark in marks for mark in ("quota", "credit", "limit_exceeded") if "rate_limit" not in marks
    ):
        return f"the model's account has no quota left ({status})"
    advice = {
        400: f"check `{section}.token_parameter` and `{section}.response_format`",
        401: f"check `{section}.api_key`",
        403: f"check `{section}.api_key`",
        404: f"check the model's id and `{section}.base_url`",
    }.get(status)
    return f"the model's server answered {status}" + (f": {advice}" if advice else "")
