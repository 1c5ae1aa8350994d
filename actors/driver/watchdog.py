"""Decides when to poke, probe or restart the agent, and when to stop using (*bench*) a failing model. No I/O, and times
are monotonic seconds.

Invariants:
- Only the agent's own answer renews the heartbeat, and only a good turn or probe restores it.
- While the model is failing a probe is always due, so recovery needs no traffic.
- While it is well there are no probes, so an idle gateway costs no tokens.
"""

import math
from collections.abc import Callable, Sequence
from itertools import count
from typing import Literal, NamedTuple, Protocol, assert_never

from config.settings import Settings
from protocols.mail import Crashed, Done, Hello, Launch, Poke, Probe, ToAgent, ToDriver, TurnStarted, Waiting

BENCH_AFTER_SECONDS = 600


class Act(NamedTuple):
    name: Literal["poke", "probe", "renew", "revoke", "lapse", "replace", "bench", "recover"]
    reason: str = ""
    mail: ToAgent | None = None


class Inputs(Protocol):
    """All that the driver may know of the store."""

    def oldest(self, limit: int) -> Sequence[int]: ...
    def undecided_among(self, inputs: Sequence[int]) -> int: ...


class Sight(NamedTuple):
    now: float
    settings: Settings
    wanted: Launch
    heartbeat: bool
    just_woke: bool
    inputs: Inputs


class _Errand(NamedTuple):
    id: int
    deadline: float
    inputs: tuple[int, ...] = ()


class Watchdog:
    def __init__(self, first_errand: int, benched: bool, wait: Callable[[int, float, float], float]) -> None:
        self.benched = benched
        self.failing_since: float | None = -math.inf if benched else None
        self._wait, self._ids = wait, count(first_errand)
        self._launch: Launch | None = None
        self._poke: _Errand | None = None
        self._probe: _Errand | None = None
        self._poke_at = self._probe_at = self._replace_at = 0.0
        self._successor_due: float | None = None
        self._failures = self._replacements = 0

    def hear(self, mail: ToDriver, sight: Sight) -> list[Act]:
        match mail:
            case Hello(launch):
                self._launch, self._successor_due = launch, None
                self._poke = self._probe = None
                self._poke_at = self._probe_at = sight.now
            case Waiting():
                self._poke_at = sight.now
            case Crashed():
                self._await_successor(sight)
                return self._failed("the agent crashed", sight)
            case TurnStarted(errand):
                if self._poke and self._poke.id == errand and sight.heartbeat:
                    return [Act("renew")]
            case Done() if self._poke and self._poke.id == mail.errand:
                return self._poke_ended(self._poke, mail, sight)
            case Done() if self._probe and self._probe.id == mail.errand:
                self._probe, self._launch = None, mail.launch
                if self.benched and mail.launch.model and not (mail.tokens or mail.failure):
                    return self._failed("the day's tokens are spent, so the model was not asked", sight)
                return self._failed(mail.failure, sight, mail.tokens) if mail.failure else self._well(sight)
            case Done():
                pass  # From an agent that has been replaced.
            case _:
                assert_never(mail)
        return []

    def look(self, sight: Sight) -> list[Act]:
        acts, now = [], sight.now
        if not sight.heartbeat and self.failing_since is None:
            self.failing_since = now
            acts.append(Act("lapse", "no good answer within the heartbeat's TTL"))
        if self.failing_since is not None and not self.benched and now >= self.failing_since + BENCH_AFTER_SECONDS:
            self.benched, self._poke_at = True, now
            acts.append(Act("bench", "ten minutes without a working model"))

        if self._poke and now >= self._poke.deadline:
            return acts + self._failed("a turn outlived its deadline", sight) + self._replace("stalled", sight)
        if self._probe and now >= self._probe.deadline:
            return acts + self._failed("a probe outlived its deadline", sight) + self._replace("stalled", sight)
        if self._successor_due is not None:
            return acts + (self._replace("no successor came", sight) if now >= self._successor_due else [])
        if self._wrongly_launched(sight) and not self._poke and now >= self._replace_at:
            return acts + self._replace("it does not run the configured model and prompts", sight)

        deadline = now + sight.settings.driver.poke_deadline_ms / 1000
        if self._may_poke() and now >= self._poke_at:
            inputs = tuple(sight.inputs.oldest(sight.settings.driver.poke_max_inputs)) if sight.heartbeat else ()
            self._poke = _Errand(next(self._ids), deadline, inputs)
            acts.append(Act("poke", mail=Poke(self._poke.id, inputs)))
        if self._may_probe() and now >= self._probe_at:
            self._probe = _Errand(next(self._ids), deadline)
            acts.append(Act("probe", mail=Probe(self._probe.id)))
        return acts

    def next_look(self, sight: Sight) -> float:
        """When something may next be due, apart from the heartbeat's end."""
        present = self._successor_due is None
        times = [
            *(errand.deadline for errand in (self._poke, self._probe) if errand),
            self._successor_due,
            self._poke_at if present and self._may_poke() else None,
            self._probe_at if present and self._may_probe() else None,
            self._replace_at if present and self._wrongly_launched(sight) and not self._poke else None,
            None if self.failing_since is None or self.benched else self.failing_since + BENCH_AFTER_SECONDS,
        ]
        return min((at for at in times if at is not None), default=math.inf)

    def bench(self) -> None:
        """Until a probe passes."""
        self.benched, self.failing_since = True, -math.inf

    def _may_poke(self) -> bool:
        return self._poke is None and (self.failing_since is None or self.benched)

    def _may_probe(self) -> bool:
        return self._probe is None and self.failing_since is not None and (self._poke is None or self.benched)

    def _wrongly_launched(self, sight: Sight) -> bool:
        return self._launch is not None and self._launch != sight.wanted

    def _poke_ended(self, poke: _Errand, done: Done, sight: Sight) -> list[Act]:
        self._poke, self._launch = None, done.launch
        self._poke_at = sight.now + (0 if done.more else sight.settings.heartbeat.refresh_ms / 1000)
        # The agent's word is not enough: the store must show it.
        skipped = sight.inputs.undecided_among(poke.inputs) if poke.inputs else 0
        failure = done.failure or (f"a turn left {skipped} of its inputs undecided" if skipped else None)
        if failure and sight.just_woke and sight.heartbeat:
            self._poke_at = sight.now + 2
            return []
        if failure:
            return self._failed(failure, sight)
        if self.benched:
            return [Act("renew")]
        # An answer that needed no model says nothing about one that is failing.
        return self._well(sight) if self.failing_since is None or done.tokens else []

    def _well(self, sight: Sight) -> list[Act]:
        acts = [Act("renew")]
        if self.failing_since is not None:
            self._poke_at = sight.now
            acts.append(Act("recover", "the model answered well"))
        self.failing_since, self.benched, self._failures = None, False, 0
        if not self._wrongly_launched(sight):
            self._replacements = 0
        return acts

    def _failed(self, reason: str, sight: Sight, tokens: int = 0) -> list[Act]:
        if self.failing_since is None:
            self.failing_since = sight.now
        self._failures += 1
        # Probing a model that answers, but badly, spends the day's tokens.
        self._probe_at = sight.now + self._wait(self._failures, 0.5, 300 if self.benched and tokens else 30)
        still_judging = self.benched and self._successor_due is None
        return [] if still_judging else [Act("revoke", reason)]

    def _replace(self, reason: str, sight: Sight) -> list[Act]:
        self._replacements += 1
        self._replace_at = sight.now + self._wait(self._replacements, 1, 60)
        self._await_successor(sight)
        return [Act("replace", reason)]

    def _await_successor(self, sight: Sight) -> None:
        self._poke = self._probe = None
        self._successor_due = sight.now + sight.settings.driver.successor_deadline_ms / 1000
