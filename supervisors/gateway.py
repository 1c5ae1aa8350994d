"""Puts a gateway together: data folder, store, sockets and the tree of actors. Production and tests share it."""

import os
import shutil
import signal
import socket
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from datetime import datetime, timedelta
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit

from actors.ingress.actor import Ingress
from actors.runtime.clock import Clock
from actors.runtime.lease import HEARTBEAT, Lease
from actors.runtime.services import JournalQueue, Services
from actors.web import routes as page
from config.calendar import local_day
from config.settings import LiveSettings, Settings
from config.state.address import local_url
from config.state.folder import DataFolder, RunningGateway
from config.values import Listen
from protocols.events import HOST, Configured, Draft, Origin, Payload, new_flow_id
from protocols.mail import Waiting
from protocols.record import GATEWAY
from protocols.reports import ActorReport, Judgment, Problem, Status
from protocols.text import plural, span
from protocols.upkeep import FormatRequired
from stream import file_backup, phone_backup
from stream.migrations import FORMAT_VERSION
from stream.reports import queries
from stream.store import Commit, Generation, Unavailable
from stream.views.reader import Views
from supervisors import handover
from supervisors.direct_line import DirectLine
from supervisors.node import Node
from supervisors.restarts import Branch, Leaf
from supervisors.store_watch import ROOM_TO_START, StoreWatch, check_at_start
from supervisors.supervisor import Environment, Restart, Suspend, start_node, stop_node
from supervisors.tree import Listeners, tree

if TYPE_CHECKING:
    from stream.standby.term import Term
    from supervisors.standby.hosts import Host

_STOP_SECONDS = 180
"""Longer than a tree can take to stop."""


class CannotStart(Exception):
    pass


class NeedsRestart(Exception):
    pass


class Gateway:
    """A context manager: running inside, stopped in order outside."""

    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        give_up: Callable[[str], None],
        *,
        predecessor: RunningGateway | None = None,
    ) -> None:
        """`give_up` is called, from any thread, when only a new process can help. Entry stops the predecessor."""
        self._settings, self._folder, self._clock = LiveSettings(settings), DataFolder(Path(settings.data_dir)), clock
        self._give_up, self._predecessor = give_up, predecessor
        self._secrets = settings.secrets()
        self._started_at = clock.now()
        self._running, self._lock = ExitStack(), ExitStack()
        self._changing_tree = threading.Lock()
        self._direct = DirectLine(self._settings, self._folder, clock, self.redact)
        self._host: Host | None = None
        self._without_store: Services | None = None
        self.refused_reload: str | None = None
        """Why the config file is not the one that runs."""
        self.services = self._new_services(None)

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            resources.push(self._lock)
            damage = self._claim(resources)
            resources.callback(self._direct.close)
            watch = StoreWatch(self, self._folder, self._direct, self._give_up)
            resources.callback(self._running.close)
            self.stop_using_store(damage) if damage else self._start()
            resources.enter_context(closing(watch)).start()
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def _claim(self, resources: ExitStack) -> str | None:
        """Tries what a restart cannot cure, so that it ends in one clear error. Returns what ails the store."""
        folder = self._folder
        try:
            inherited = self._lock_folder(self._lock)
            if shutil.disk_usage(folder.path).free < ROOM_TO_START:
                folder.reserve.unlink(missing_ok=True)
            self._secrets.append(folder.ensure_token())
            damage = check_at_start(folder, is_copy=self._settings.current.stream.backend == "redis")
            if damage is None:
                phone_backup.unpack(folder.store, folder.phones)
                file_backup.unpack(folder.store, folder.files)
            self._control = resources.enter_context(closing(_listen("127.0.0.1", 0)))
            self._listen_in_public(inherited)
            resources.callback(self._leave_public)
        except (OSError, sqlite3.Error) as error:
            raise CannotStart(f"cannot use the data folder {folder.path}: {error}") from None
        return damage

    def _lock_folder(self, resources: ExitStack) -> socket.socket | None:
        """Returns the predecessor's listening socket, if it left one that fits."""
        if self._predecessor is None:
            resources.enter_context(self._folder.locked())
            return None
        with handover.expecting(self._folder) as inbox:
            with suppress(ProcessLookupError):
                os.kill(self._predecessor.pid, signal.SIGTERM)
            resources.enter_context(self._folder.locked(_STOP_SECONDS))
            return handover.take(inbox, self._settings.current.http.listen)

    def _leave_public(self) -> None:
        with self._public:
            handover.pass_on(self._folder, self._public, self._settings.current.http.listen)

    def _listen_in_public(self, inherited: socket.socket | None = None) -> None:
        listen = self._settings.current.http.listen
        self._public = inherited or _listen(listen.host, listen.port)
        self.url, self.control_url = (local_url(*each.getsockname()[:2]) for each in (self._public, self._control))
        self._announce()

    def _announce(self) -> None:
        with suppress(OSError):  # On a disk that full, the store watch has it done again.
            self._folder.announce(RunningGateway(os.getpid(), self.url, self.control_url))

    def _start(self) -> None:
        self._host = None
        if self._settings.current.stream.backend == "sqlite":
            # From here on its history is its own, and no log in Redis may replace it.
            self._folder.log_id.unlink(missing_ok=True)
            self._running.enter_context(self.owning(None))
            return
        from supervisors.standby.hosts import Host

        address, port = self._public.getsockname()[:2]
        url = f"http://{HOST}:{port}" if address in ("0.0.0.0", "::") else self.url
        self._host = Host(self._settings, self._folder, url, self, self._direct, self._give_up)
        self._running.enter_context(self._host)

    def check_switch(self, settings: Settings) -> None:
        current = self._settings.current
        if damage := self.services.journal.damage:
            raise CannotStart(f"the store cannot be used: {damage}")
        if settings.data_dir != current.data_dir:
            raise CannotStart(f"its `data_dir` is {settings.data_dir}, not {self._folder.path}")
        check_address(settings.http.listen, self.url)
        if (settings.redis, settings.stream) != (current.redis, current.stream):
            check_backend(settings)

    def switch(self, settings: Settings) -> None:
        """Starts the tree afresh on another config. It keeps the data folder, and connections wait meanwhile."""
        old = self._settings.current
        self._secrets += settings.secrets()
        with self._changing_tree:
            self._running.close()
            self._settings.replace(settings)
            if settings.http.listen != old.http.listen:
                self._public.close()
                self._listen_in_public()
            self._start()

    # For the store watch

    def errors(self) -> list[str]:
        crashes = [node.last_error for node in self.root.walk() if node.last_error]
        return [*crashes, *(problem.what for problem in (self._host.problems() if self._host else ()))]

    def stop_using_store(self, damage: str) -> None:
        if self.services is self._without_store:
            return  # Damage found at the start. A second stop would drop its senders' connections.
        with self._changing_tree:
            self._running.close()
            self._host, services = None, self._new_services(None)
            services.journal.damage, self._without_store = damage, services
            self._running.enter_context(self._refusing(services))

    def use_store_again(self) -> None:
        with self._changing_tree:
            self._running.close()
            self._announce()
            self._start()

    def lock_again(self) -> None:
        self._lock.close()
        self._lock.enter_context(self._folder.locked())
        self._announce()

    def _pass_on(self, commits: Sequence[Commit]) -> None:
        # A sender that a standby refuses tries the lease holder next.
        if not (self._host and self.is_standby) or self._host.in_trouble:
            self._direct.pass_on((draft.source, draft.payload) for commit in commits for draft in commit.drafts)

    # The host's roles. Each has a tree and services of its own, so nothing of one term is written in the next.

    @contextmanager
    def owning(self, term: Term | None) -> Iterator[None]:
        services = self._new_services(term)
        self._announce_config(services, *[FormatRequired(FORMAT_VERSION)] * (term is not None))
        with self._tree(services, tree(services, self, self, Listeners(self._public, self._control))):
            yield

    def standing_by(self) -> AbstractContextManager[None]:
        return self._refusing(self._new_services(None))

    def _refusing(self, services: Services) -> AbstractContextManager[None]:
        """Serves reads from the local store, and refuses writes."""
        services.journal.refusal = self._why_not_owner
        doors = {"control": self._control, "ingress": self._public}
        leaves = [Leaf(name, Ingress, (services, self, listener, page.add_routes)) for name, listener in doors.items()]
        return self._tree(services, Branch("root", leaves))

    def _new_services(self, term: Term | None) -> Services:
        journal, seconds = JournalQueue(self._pass_on), self._settings.current.heartbeat.ttl_ms / 1000
        lease = Lease(self._clock, seconds, changed=lambda: journal.notify([HEARTBEAT]))
        return Services(self._settings, self._folder, self._clock, lease, journal, term=term)

    @contextmanager
    def _tree(self, services: Services, root: Branch) -> Iterator[None]:
        self.services, self.root = services, Node(root)
        environment = Environment(self._clock, self.redact, self._give_up)
        try:
            start_node(self.root, environment, lambda _, error: self._give_up(str(error)) if error else None)
            yield
        finally:
            stop_node(self.root, environment)

    @property
    def is_standby(self) -> bool:
        return self.services.journal.refusal is not None

    @property
    def disk_full(self) -> bool:
        return self.services.journal.disk_full

    def _why_not_owner(self) -> str:
        if damage := self.services.journal.damage:
            return f"the store cannot be used: {damage}"
        owner = self._host and self._host.following
        if owner:
            return f"this host is the standby; the owner is {owner.host}, at {owner.url}"
        return "this host cannot accept messages until it holds the lease in Redis"

    def reload(self, settings: Settings) -> None:
        live = self.services.settings
        fixed = "data_dir", "http.listen", "redis", "bridge", "stream", "platforms"
        if changed := [key for key in fixed if attrgetter(key)(settings) != attrgetter(key)(live.current)]:
            raise NeedsRestart(f"a change to `{changed[0]}` takes effect only when the gateway is started again")
        self._secrets += settings.secrets()
        live.replace(settings)
        self.services.driver.tell(Waiting())
        if not self.is_standby:
            self._announce_config(self.services)

    def _announce_config(self, services: Services, *first: FormatRequired) -> None:
        zone = self.services.settings.current.timezone
        payloads: list[Payload] = [*first, Configured(str(zone), zone.splits_hours)]
        drafts = [Draft(GATEWAY, new_flow_id(), payload) for payload in payloads]
        written = services.journal.submit([Commit(drafts, Origin("internal", "root", HOST), Generation("root"))])

        # It sets the digest, so it must not be lost to a store that cannot write just now.
        def retry(_: object) -> None:
            if written.exception() and not services.deposed and not services.journal.damage:
                self._clock.alarm(1, lambda: self._announce_config(services, *first))

        written.add_done_callback(retry)

    def redact(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "(hidden)")
        return text

    # For the API: see TreeControl

    def actors(self) -> ActorReport:
        return self.root.report()

    def problems(self) -> list[Problem]:
        not_owner = [Problem(self._why_not_owner(), serious=True)] * (self.is_standby or self.services.deposed)
        return [*not_owner, *self._faults()]

    def _faults(self) -> list[Problem]:
        refused = [Problem(f"the old config stays: {self.redact(self.refused_reload)}")] if self.refused_reload else []
        return [*self.root.problems(), *(self._host.problems() if self._host else ()), *refused]

    def runs_healthy(self) -> bool:
        """Whether its config has shown that it works."""
        if self.is_standby:
            return bool(self._host and self._host.following)
        senders = [node.actor for node in self.root.walk() if node.name in self._settings.current.deliver_to]
        connected = senders and all(sender and sender.describe()["connected"] for sender in senders)
        return bool(connected) and not any(problem.serious for problem in self.problems())

    def restart(self, name: str | None) -> list[str]:
        everything = name in (None, self.root.name)
        nodes = self.root.children if everything else [node for node in self.root.walk() if node.name == name]
        for node in nodes:
            _tell_supervisor(Restart(node))
        return [node.name for node in nodes]

    def status(self, views: Views, now: datetime) -> Status:
        settings, counts, problems = (self.services.settings.current, queries.counts(views, now), self.problems())
        standby = self._why_not_owner() if self.is_standby else None
        if standby and self._host and self._host.following:
            problems = self._faults()  # Standing by is no trouble.
        for platform, queued in counts.queued.items():
            if platform not in settings.platforms.configured:
                problems.append(Problem(f"{plural(queued, 'message')} waiting for {platform}, which is not configured"))
        if counts.refused:
            problems.append(
                Problem(f"{plural(counts.refused, 'message')} refused by a platform; `hushgate audit` lists them")
            )
        if counts.oldest_undecided_at and (age := now - counts.oldest_undecided_at) > timedelta(minutes=5):
            problems.append(Problem(f"an input has waited {span(age)} for a decision"))
        agent = self._judgment(views.tokens_spent(local_day(settings, now)))
        return Status(
            not problems, problems, os.getpid(), self.url, self._started_at, settings.deliver_to, agent, counts, standby
        )

    def _judgment(self, tokens: int) -> Judgment:
        agent = next((node.actor for node in self.root.walk() if node.name == "agent"), None)
        alive = self.services.lease.remaining() > 0 and not self.is_standby
        judge: Any = agent.describe()["judge"] if agent and alive else "fallback"
        return Judgment(judge, self.services.settings.current.agent.model, alive, tokens)

    # For the drill: see Switch

    def suspend(self, name: str) -> None:
        _tell_supervisor(Suspend(self._node(name), True))

    def resume(self, name: str) -> None:
        _tell_supervisor(Suspend(self._node(name), False))

    def is_running(self, name: str) -> bool:
        return self._node(name).status == "running"

    def _node(self, name: str) -> Node:
        return next(node for node in self.root.walk() if node.name == name)


def _tell_supervisor(message: Restart | Suspend) -> None:
    parent = message.node.parent
    if parent and (supervisor := parent.actor):
        supervisor.tell(message)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise CannotStart(f"cannot listen on {host}:{port}: {reason}; change `http.listen`") from None


def check_backend(settings: Settings) -> None:
    if settings.stream.backend == "redis":
        from supervisors.standby.hosts import check_redis

        try:
            check_redis(settings)
        except Unavailable as error:
            raise CannotStart(str(error)) from None


def check_address(listen: Listen, predecessor_url: str) -> None:
    """Raises CannotStart if it could not listen there even once its predecessor has stopped."""
    _listen(listen.host, 0 if listen.port == urlsplit(predecessor_url).port else listen.port).close()
