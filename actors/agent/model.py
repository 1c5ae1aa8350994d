"""One turn with the model: a call, and one more to repair a faulty answer."""

from config.settings import Agent
from policy.model.answer import Faulty, read_answer, strict_schema
from policy.model.briefing import Briefing
from policy.model.turn import Outcome
from protocols.model_calls import estimate_tokens


class Model:
    def __init__(self, config: Agent, timeout: float) -> None:
        from actors.models.client import Client

        self._client = Client(config.model or "", config, "agent", timeout)
        self._schema = strict_schema()

    async def close(self) -> None:
        await self._client.close()

    async def consult(self, briefing: Briefing, tokens_left: float) -> Outcome:
        messages = [{"role": "system", "content": briefing.system}, {"role": "user", "content": briefing.user}]
        tokens, failure = 0, None
        for _ in range(2):
            if tokens + estimate_tokens(*(message["content"] for message in messages)) > tokens_left:
                return Outcome(None, tokens, over_budget=True)
            text, spent, failure = await self._client.complete(messages, self._schema)
            tokens += spent
            if failure:
                return Outcome(None, tokens, failure, unanswered=True)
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
