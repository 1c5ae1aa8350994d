"""With `stream.backend: redis`, a host stands by until it gets the lease, and serves until it may have lost it.

All of it runs in real time, as Redis's expiry does.
"""

import math
import os
import shutil
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from pathlib import Path
from typing import Protocol, Self

import msgspec
from redis import RedisError

from actors.runtime.actor import log
from actors.runtime.backoff import backoff
from config.settings import LiveSettings, Settings
from config.state.folder import DataFolder
from protocols.events import HOST, fingerprint
from protocols.record import GATEWAY
from protocols.reports import Problem
from protocols.text import plural
from stream.schema import StoreError
from stream.standby import sharing
from stream.standby.redis_log import Fenced, Holder, RedisLog, State
from stream.standby.replica import ForeignStore, Replica, Standing, upload
from stream.standby.term import Term
from stream.store import Unavailable
from supervisors.direct_line import DirectLine
from supervisors.standby.outage import OutageNotice

_FOLLOW_SECONDS = 0.2
_RETRY_SECONDS = 1
_UPKEEP_SECONDS = 1
_CHECK_SECONDS = 60
_IMAGE_RETRY_SECONDS = 600
_IMAGE_SECONDS = 86400
_IMAGE_BYTES = 32 * 1024 * 1024
_ROOM_TO_OWN = 256 * 1024 * 1024
_UNFIT_SECONDS = 86400
_LOCAL_TROUBLE = (OSError, sqlite3.Error, zlib.error)


class Roles(Protocol):
    def owning(self, term: Term) -> AbstractContextManager[None]: ...
    def standing_by(self) -> AbstractContextManager[None]: ...
    @property
    def disk_full(self) -> bool: ...


def _open_log(settings: Settings) -> RedisLog:
    assert settings.redis.url
    return RedisLog(settings.redis.url.reveal(), settings.stream.prefix)


def _risk(weak: list[str]) -> str:
    return f"Redis can lose accepted messages until it is set to {', '.join(weak)}"


def _refuse_a_weak_beginning(folder: DataFolder, state: State, weak: list[str] | None) -> None:
    """Refuses unsafe Redis settings only for a new log, when someone is watching. Later it would silence alerts."""
    if weak and state.position is None and not folder.log_id.exists():
        raise Unavailable(f"{_risk(weak)}. Set that, or take the risk with `stream.check_durability: false`")


def check_redis(settings: Settings) -> None:
    try:
        with closing(_open_log(settings)) as shared:
            state = shared.state()
            if settings.stream.check_durability:
                _refuse_a_weak_beginning(DataFolder(Path(settings.data_dir)), state, shared.weak_settings())
    except RedisError as error:
        raise Unavailable(f"cannot use Redis: {error}") from None


class Host:
    """A context manager. On entry it has taken its first role."""

    def __init__(
        self,
        settings: LiveSettings,
        folder: DataFolder,
        url: str,
        roles: Roles,
        direct: DirectLine,
        give_up: Callable[[str], None],
    ):
        self._config, self._folder, self._roles, self._give_up = settings.current.stream, folder, roles, give_up
        self._log = _open_log(settings.current)
        self._url, self._process = url, os.urandom(8).hex()
        self._notice = OutageNotice(settings, direct, self._process)
        self._thread = threading.Thread(target=self._run, name="host", daemon=True)
        self._stopping, self._settled, self._look_now = threading.Event(), threading.Event(), threading.Event()
        self._term: Term | None = None
        self._terms = self._idle_terms = 0
        self._claim_at = self._image_at = self._check_at = self._fit_at = 0.0
        self._standing: Standing | None = None
        self._trouble: str | None = None
        self._weak_settings: str | None = None
        self._holder: Holder | None = None
        """The last host that was seen to hold the lease."""
        self._owned_elsewhere = False

    def __enter__(self) -> Self:
        self._notice.start()
        self._thread.start()
        self._settled.wait()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._look_now.set()
        self._thread.join()
        self._notice.stop()
        self._log.close()

    @property
    def following(self) -> Holder | None:
        """The lease holder, while it is another host and this one is keeping up with it."""
        return self._holder if self._owned_elsewhere and not self._trouble else None

    @property
    def in_trouble(self) -> bool:
        """It cannot tell whether any host is taking messages."""
        return self._trouble is not None

    def problems(self) -> list[Problem]:
        return [Problem(what) for what in (self._trouble, self._weak_settings) if what]

    def _going_on(self) -> bool:
        return not self._stopping.is_set() and (self._term is None or self._term.held)

    def _run(self) -> None:
        try:
            with ExitStack() as lease:
                while not self._stopping.is_set():
                    with self._roles.standing_by():
                        # Only now: a Redis that hangs makes this slow, and senders must be refused meanwhile.
                        lease.close()
                        term = self._stand_by(lease)
                    if term and not self._stopping.is_set():
                        self._own(term)
        except (ForeignStore, StoreError, Unavailable) as error:
            self._give_up(str(error))
        except Exception as error:
            log.exception("following the log in Redis failed")
            self._give_up(f"cannot follow the log in Redis: {error!r}")
        finally:
            self._settled.set()

    # The standby

    def _stand_by(self, lease: ExitStack) -> Term | None:
        self._term = None
        with closing(Replica(self._folder, self._log)) as replica:
            while self._term is None and not self._stopping.is_set():
                try:
                    self._look(replica, lease)
                except (RedisError, Fenced, *_LOCAL_TROUBLE) as error:
                    lease.close()
                    self._term = self._standing = None
                    self._failed(error)
                if self._term is None:
                    self._settled.set()
                    self._stopping.wait(
                        _RETRY_SECONDS if self._trouble else _FOLLOW_SECONDS * (self._standing != "behind")
                    )
        return self._term

    def _look(self, replica: Replica, lease: ExitStack) -> None:
        state = self._log.state()
        self._check_settings(state)
        was, self._standing = self._standing, replica.follow(state, self._going_on)
        if self._standing == "ahead" and was != "ahead":
            if state.position or self._holder:
                log.warning("Redis has less than this host's store; the host that owns next will put back what it has")
            self._yield_to_last_holder()
        if self._standing == "level":
            for file, count in replica.rescue():
                self._tell_of_divergence(file, count)
        self._owned_elsewhere = state.holder is not None and state.holder.process != self._process
        if state.holder and self._owned_elsewhere:
            self._following(state.holder)
        elif self._standing != "behind" and time.monotonic() >= self._claim_at:
            self._claim(replica, state, lease)

    def _tell_of_divergence(self, file: Path, unsent: int) -> None:
        text = (
            f"Redis lost events that only {HOST} had, and the log went on without them. "
            f"{plural(unsent, 'unsent message')} among them will be sent; an answer or an ack may need giving again. "
            f"The old store is kept as {file}"
        )
        log.error("%s", text)
        self._folder.add_to_spool(msgspec.json.encode({"source": GATEWAY, "id": file.name, "text": text}))

    def _following(self, holder: Holder) -> None:
        if holder != self._holder:
            log.info("this host is the standby; the owner is %s, at %s", holder.host, holder.url)
            # Or, on taking over, its listeners would think that nobody had listened since.
            for file in self._folder.path.glob("heard-*"):
                file.unlink()
        self._holder = holder
        sharing.share_tokens(self._folder, self._log)
        sharing.pass_spool_on(self._folder, self._log)
        if time.monotonic() >= self._fit_at and shutil.disk_usage(self._folder.path).free >= _ROOM_TO_OWN:
            self._log.say_ready(HOST, self._config.lease_s / 2)
        self._redis_works()

    def _claim(self, replica: Replica, state: State, lease: ExitStack) -> None:
        self._terms += 1
        holder = Holder(HOST, self._url, self._process, self._terms)
        try:
            term = Term(self._log, holder, self._config.lease_s, state.position, replica.position, self._look_now.set)
        except Fenced:  # Another host was quicker.
            return
        self._term = lease.enter_context(closing(term))
        if self._standing == "ahead":
            upload(self._folder, self._log, holder, self._going_on, replica.id_for_restart(state))
        self._holder = holder

    def _yield_to_last_holder(self) -> None:
        """If Redis has lost anything, the last lease holder is the one that still has it all."""
        if self._holder and self._holder.process != self._process:
            self._claim_at = time.monotonic() + self._config.lease_s

    def _check_settings(self, state: State) -> None:
        if time.monotonic() < self._check_at or not self._config.check_durability:
            return
        weak = self._log.weak_settings()
        _refuse_a_weak_beginning(self._folder, state, weak)
        self._check_at = math.inf if weak is None else time.monotonic() + _CHECK_SECONDS
        found = _risk(weak) if weak else None
        if weak is None:
            log.warning("Redis does not allow CONFIG GET: see for yourself that it has `appendfsync always`")
        elif found and found != self._weak_settings:
            log.warning("%s", found)
            sharing.tell_owner(self._log, f"weak-redis-{fingerprint(found)}", found)
        self._weak_settings = found

    def _failed(self, error: Exception) -> None:
        if self._stopping.is_set():
            return
        in_redis = isinstance(error, RedisError | Fenced)
        trouble = f"cannot use Redis: {error}" if in_redis else f"cannot keep the store up with Redis: {error}"
        if self._trouble is None:
            log.error("%s", trouble)
        self._trouble = trouble
        if in_redis:
            self._notice.redis_fails(self._holder)
            self._yield_to_last_holder()

    def _redis_works(self) -> None:
        if self._trouble:
            log.info("Redis works again")
        self._trouble = None
        self._notice.redis_works()

    # The lease holder

    def _own(self, term: Term) -> None:
        with self._roles.owning(term):
            self._settled.set()
            log.info("this host is the owner")
            while self._going_on():
                # Only an append shows that Redis works: it may give out a lease, and refuse the rest.
                if term.position != term.began_at:
                    self._redis_works()
                with suppress(RedisError, *_LOCAL_TROUBLE):  # The lease and the disk watch will tell.
                    if self._roles.disk_full and self._log.has_ready_standby():
                        self._make_way(term)
                        break
                    self._upkeep(term)
                self._look_now.wait(_UPKEEP_SECONDS)
                self._look_now.clear()
        if not term.held:
            log.warning("this host is no longer the owner: %s", term.why_ended)
        self._standing = None
        self._idle_terms = self._idle_terms + 1 if term.position == term.began_at else 0
        if self._idle_terms:
            self._failed(Fenced(term.why_ended))
            self._claim_at = max(self._claim_at, time.monotonic() + backoff(self._idle_terms, 1, 300))

    def _make_way(self, term: Term) -> None:
        text = f"The disk of {HOST} is full, so a standby has taken over. Make room there, or it cannot stand by."
        sharing.tell_owner(self._log, f"made-way-{self._process}-{term.holder.term}", text)
        log.error("%s", text)
        # Under a quota its disk still shows room, and two such hosts would hand the lease to and fro.
        self._fit_at = time.monotonic() + _UNFIT_SECONDS
        self._claim_at = time.monotonic() + self._config.lease_s

    def _upkeep(self, term: Term) -> None:
        state = self._log.state()
        self._check_settings(state)
        sharing.share_tokens(self._folder, self._log)
        sharing.take_spool_in(self._folder, self._log)
        # In step with the store's size, so that making images costs no more than the appends did.
        large = state.grown > max(_IMAGE_BYTES, self._folder.store.stat().st_size // 2)
        if (large or (state.grown and state.image_age_seconds > _IMAGE_SECONDS)) and time.monotonic() > self._image_at:
            try:
                upload(self._folder, self._log, term.holder, self._going_on, restart_as="")
            except (RedisError, Fenced, *_LOCAL_TROUBLE) as error:
                if self._going_on():
                    log.warning("cannot trim the log in Redis: %s", error)
                    self._image_at = time.monotonic() + _IMAGE_RETRY_SECONDS
