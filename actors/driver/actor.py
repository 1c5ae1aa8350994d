"""Carries out what watchdog.py decides, such as poking or restarting the agent, and logs it as JSON lines."""

import logging
from collections.abc import Callable
from contextlib import closing
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

import msgspec

from actors.driver.watchdog import Act, Sight, Watchdog
from actors.runtime.actor import StartContext, log
from actors.runtime.backoff import backoff
from actors.runtime.services import Services
from actors.runtime.worker import Worker
from protocols.mail import Poke
from protocols.messages import Severity
from protocols.record import GATEWAY
from protocols.reports import Problem
from stream.views.backlog import Backlog

_ERRANDS_PER_GENERATION = 1 << 40
_LOG_BYTES = 4 * 1024 * 1024
_MODEL = GATEWAY, "model"


class Driver(Worker):
    def __init__(self, context: StartContext, services: Services, replace_agent: Callable[[], object]) -> None:
        super().__init__(context, services)
        self._replace_agent, self._lease = replace_agent, services.lease
        first_errand = self.generation.number * _ERRANDS_PER_GENERATION
        self._watchdog = Watchdog(first_errand, self._lease.model_benched, backoff)
        self._failure = self._lease.revoked_for
        self._told_benched: bool | None = None

    def setup(self) -> None:
        path = Path(self.settings.driver.receipt_path or self.services.folder.path / "driver.jsonl")
        # Opened at the first write, where logging reports a failure and carries on.
        handler = RotatingFileHandler(path, maxBytes=_LOG_BYTES, backupCount=1, delay=True)
        self._log = self.resources.enter_context(closing(handler))
        self.services.driver.claim(self.wake)
        super().setup()

    def work(self) -> float:
        if self._told_benched is None:
            self._recall_bench()
        for mail in self.services.driver.take():
            self._carry_out(self._watchdog.hear(mail, self._sight()))
        self._carry_out(self._watchdog.look(self._sight()))
        self._tell_owner()
        sight = self._sight()
        return min(self._watchdog.next_look(sight) - sight.now, self._lease.remaining() or 60)

    def _recall_bench(self) -> None:
        """A restart cures no model, so the owner hears that it is back only once a probe has passed."""
        told = self.views.incident(_MODEL)
        self._told_benched = told is not None and told.status == "open"
        if self._told_benched:
            self._watchdog.bench()
            self._lease.model_benched = True
            self._failure = self._failure or "it has passed no probe since the restart"

    def _sight(self) -> Sight:
        lease, live = self._lease, self.services.settings
        backlog = Backlog(self.views.db)
        return Sight(
            self.clock.monotonic(), live.current, live.launch, lease.remaining() > 0, lease.just_woke(), backlog
        )

    def _carry_out(self, acts: list[Act]) -> None:
        self._lease.model_benched = self._watchdog.benched
        for act in acts:
            if act.mail is not None:
                self.services.agent.tell(act.mail)
            elif act.name == "renew":
                self._lease.renew(self.settings.heartbeat.ttl_ms / 1000)
            elif act.name == "replace":
                self._replace_agent()
            elif act.name == "revoke":
                self._lease.revoke(act.reason)
            self._write_down(act)

    def _write_down(self, act: Act) -> None:
        inputs = act.mail.inputs if isinstance(act.mail, Poke) else ()
        if act.name == "renew" or (act.name == "poke" and not inputs):
            return
        if act.name in ("revoke", "lapse") and self._failure is None:
            log.warning("no heartbeat, so messages go out raw: %s", act.reason)
        if act.name in ("revoke", "lapse", "recover"):
            self._failure = None if act.name == "recover" else act.reason
        line = {"at": self.clock.now(), "act": act.name, "reason": act.reason or None, "inputs": inputs}
        self._log.handle(logging.makeLogRecord({"msg": msgspec.json.encode(line).decode()}))

    def _tell_owner(self) -> None:
        benched = self._watchdog.benched
        if benched != self._told_benched:
            down = f"The model has not worked for ten minutes ({self._failure}). The rules judge decides until it does."
            self.report("model", down if benched else "The model decides again.", Severity.HIGH if benched else None)
            self._told_benched = benched

    def describe(self) -> dict[str, Any]:
        return {"failing": self._watchdog.failing_since is not None, "modelBenched": self._watchdog.benched}

    def problems(self) -> list[Problem]:
        if not self._lease.remaining():
            return [Problem(f"the agent has no heartbeat, so messages go out raw: {self._failure}")]
        if self._watchdog.benched:
            return [Problem(f"the model is not working, so the rules judge decides: {self._failure}")]
        return []
