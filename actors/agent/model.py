"""One turn with the model, on any OpenAI-compatible server: a call, and one more to repair a faulty answer."""

from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx2
import msgspec
import openai

from actors.agent.answer import Answer, Faulty, read_answer, strict_schema
from actors.agent.briefing import Briefing
from config.settings import Agent

_HEADERS = ("host", "accept", "accept-encoding", "connection", "content-type", "content-length", "user-agent")


class Outcome(NamedTuple):
    answer: Answer | None
    tokens: int
    failure: str | None = None
    """In our own words: a server's or a model's could quote a message or the key."""
    over_budget: bool = False
    unanswered: bool = False
    """The failure is the server's, and says nothing of the model."""


class _Content(msgspec.Struct):
    content: str | None = None


class _Choice(msgspec.Struct):
    message: _Content


class _Usage(msgspec.Struct):
    total_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None


class _CallFailed(Exception):
    pass


def estimate_tokens(*texts: str) -> int:
    """On the high side for English, so that a server that reports no usage still meets the budget."""
    return sum(len(text.encode(errors="replace")) for text in texts) // 3


class Model:
    def __init__(self, config: Agent, timeout: float) -> None:
        self._config = config
        # No ambient variable may redirect us: not a proxy's, nor those from which the SDK adds headers.
        transport = httpx2.AsyncClient(trust_env=False, event_hooks={"request": [self._own_headers_only]})
        self._client = openai.AsyncOpenAI(
            base_url=str(config.base_url),
            api_key="set by the hook",
            timeout=openai.Timeout(timeout, connect=min(timeout, 5)),
            max_retries=0,
            http_client=transport,
        )
        self._options = _options(config)

    async def close(self) -> None:
        await self._client.close()

    async def consult(self, briefing: Briefing, tokens_left: float) -> Outcome:
        messages = [{"role": "system", "content": briefing.system}, {"role": "user", "content": briefing.user}]
        tokens, failure = 0, None
        for _ in range(2):
            asked = estimate_tokens(*(message["content"] for message in messages))
            if tokens + asked > tokens_left:
                return Outcome(None, tokens, over_budget=True)
            try:
                text, reported = await self._complete(messages)
            except _CallFailed as error:
                return Outcome(None, tokens, str(error), unanswered=True)
            tokens += reported or asked + estimate_tokens(text)
            try:
                return Outcome(read_answer(text, briefing.scope), tokens)
            except Faulty as fault:
                failure = f"the model gave {fault.kind}, twice"
                messages += [
                    {"role": "assistant", "content": text[:1000] or "(nothing)"},
                    {
                        "role": "user",
                        "content": f"That was refused ({fault}). Answer again, with the whole JSON object.",
                    },
                ]
        return Outcome(None, tokens, failure)

    async def _complete(self, messages: list[dict[str, str]]) -> tuple[str, int]:
        try:
            # Raw, since the SDK passes on HTML, or an error inside a 200, as if it were a completion.
            response = await self._client.post(
                "/chat/completions", cast_to=httpx2.Response, body={"messages": messages, **self._options}
            )
            completion = msgspec.json.decode(response.content, type=_Completion)
        except openai.APITimeoutError:
            raise _CallFailed("the model's server timed out") from None
        except openai.APIConnectionError:
            raise _CallFailed("the model's server cannot be reached") from None
        except openai.APIStatusError as error:
            raise _CallFailed(_refusal(error)) from None
        except (openai.OpenAIError, msgspec.DecodeError, UnicodeError, RecursionError):
            raise _CallFailed("the model's server answered with something that is not a completion") from None
        if not completion.choices:
            raise _CallFailed("the model's server answered 200 with no completion")
        reported = completion.usage.total_tokens if completion.usage else None
        return completion.choices[0].message.content or "", max(0, reported or 0)

    async def _own_headers_only(self, request: httpx2.Request) -> None:
        for name in [name for name in request.headers if name not in _HEADERS]:
            del request.headers[name]
        request.headers["host"] = request.url.netloc.decode()
        if self._config.api_key:
            request.headers["authorization"] = f"Bearer {self._config.api_key.reveal()}"


def _options(config: Agent) -> dict[str, Any]:
    parameter = config.token_parameter
    if parameter == "auto":
        # OpenAI's reasoning models refuse the old name, and Ollama knows no other.
        parameter = (
            "max_completion_tokens" if urlsplit(str(config.base_url)).hostname == "api.openai.com" else "max_tokens"
        )
    options: dict[str, Any] = {"model": config.model, parameter: config.max_tokens}
    if config.response_format == "json_object":
        options["response_format"] = {"type": "json_object"}
    elif config.response_format == "json_schema":
        schema = {"name": "decisions", "strict": True, "schema": strict_schema()}
        options["response_format"] = {"type": "json_schema", "json_schema": schema}
    return options


def _refusal(error: openai.APIStatusError) -> str:
    status, marks = error.status_code, f"{error.type} {error.code}"
    if status == 402 or any(
        mark in marks for mark in ("quota", "credit", "limit_exceeded") if "rate_limit" not in marks
    ):
        return f"the model's account has no quota left ({status})"
    advice = {
        400: "check `agent.token_parameter` and `agent.response_format`",
        401: "check `agent.api_key`",
        403: "check `agent.api_key`",
        404: "check `agent.model` and `agent.base_url`",
    }.get(status)
    return f"the model's server answered {status}" + (f": {advice}" if advice else "")
