"""The one wiring, for production and for tests."""

import os
import shutil
import socket
import sqlite3
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

from actors.kit.clock import Clock
from actors.kit.lease import HEARTBEAT, Lease
from actors.kit.services import JournalQueue, Services
from config.calendar import local_day
from config.folder import DataFolder, Owner
from config.settings import LiveSettings, Settings
from protocols.events import HOST, Configured, Draft, Origin, new_flow_id
from protocols.judgment import Waiting
from protocols.record import GATEWAY
from protocols.reports import ActorReport, Judgment, Problem, Status
from protocols.text import plural, span
from stream import reports
from stream.store import Commit, Store, Tenure
from stream.views import Views
from supervisors.node import Node
from supervisors.supervisor import Environment, Restart, Suspend, start_node, stop_node
from supervisors.tree import Listeners, tree

_ROOM_TO_START = 1024 * 1024


class CannotStart(Exception):
    pass


class NeedsRestart(Exception):
    pass


class Gateway:
    """A context manager: running inside, stopped in order outside."""

    def __init__(self, settings: Settings, clock: Clock, give_up: Callable[[str], None]) -> None:
        """`give_up` is called, from any thread, when only a new process can help."""
        journal = JournalQueue()
        lease = Lease(clock, settings.heartbeat.ttl_ms / 1000, changed=lambda: journal.notify([HEARTBEAT]))
        self.services = Services(LiveSettings(settings), DataFolder(Path(settings.data_dir)), clock, lease, journal)
        self._give_up = give_up
        self._secrets = settings.secrets()
        self._started_at = clock.now()

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            listeners = self._claim(resources)
            self.root = Node(tree(self.services, self, self, listeners))
            environment = Environment(self.services.clock, self.redact, self._give_up)
            self._announce_config()
            resources.callback(stop_node, self.root, environment)
            start_node(self.root, environment, lambda _, error: self._give_up(str(error)) if error else None)
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def _claim(self, resources: ExitStack) -> Listeners:
        """Whatever a restart cannot cure is tried here first, so that it ends in one clear error."""
        folder, listen = self.services.folder, self.services.settings.current.http.listen
        try:
            resources.enter_context(folder.locked())
            if shutil.disk_usage(folder.path).free < _ROOM_TO_START:
                folder.reserve.unlink(missing_ok=True)
            self._secrets.append(folder.ensure_token())
            Store(folder.store).close()
            public = resources.enter_context(closing(_listen(listen.host, listen.port)))
            control = resources.enter_context(closing(_listen("127.0.0.1", 0)))
            self.url, self.control_url = _url(public), _url(control)
            folder.announce(Owner(os.getpid(), self.url, self.control_url))
        except (OSError, sqlite3.Error) as error:
            raise CannotStart(f"cannot use the data folder {folder.path}: {error}") from None
        return Listeners(public, control)

    def reload(self, settings: Settings) -> None:
        live = self.services.settings
        fixed = {
            "data_dir": settings.data_dir == live.current.data_dir,
            "http.listen": settings.http.listen == live.current.http.listen,
            "redis": settings.redis == live.current.redis,
            "bridge": settings.bridge == live.current.bridge,
            "stream": settings.stream == live.current.stream,
            "platforms": settings.platforms == live.current.platforms,
        }
        if changed := [key for key, same in fixed.items() if not same]:
            raise NeedsRestart(f"a change to `{changed[0]}` takes effect only when the gateway is started again")
        self._secrets += settings.secrets()
        live.replace(settings)
        self.services.driver.tell(Waiting())
        self._announce_config()

    def _announce_config(self) -> None:
        draft = Draft(GATEWAY, new_flow_id(), Configured(str(self.services.settings.current.timezone)))
        written = self.services.journal.submit([Commit([draft], Origin("internal", "root", HOST), Tenure("root"))])
        # It sets the digest, so it must not be lost to a store that cannot write just now.
        written.add_done_callback(lambda _: written.exception() and self.services.clock.alarm(1, self._announce_config))

    def redact(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "(hidden)")
        return text

    # The API's overseer

    def actors(self) -> ActorReport:
        return self.root.report()

    def problems(self) -> list[Problem]:
        return self.root.problems()

    def restart(self, name: str | None) -> list[str]:
        everything = name in (None, self.root.name)
        nodes = self.root.children if everything else [node for node in self.root.walk() if node.name == name]
        for node in nodes:
            _tell_supervisor(Restart(node))
        return [node.name for node in nodes]

    def status(self, views: Views, now: datetime) -> Status:
        settings, counts, problems = (self.services.settings.current, reports.counts(views, now), self.problems())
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
            not problems, problems, os.getpid(), self.url, self._started_at, settings.deliver_to, agent, counts
        )

    def _judgment(self, tokens: int) -> Judgment:
        alive, agent = self.services.lease.remaining() > 0, self._node("agent").actor
        judge: Any = agent.describe()["judge"] if agent and alive else "fallback"
        return Judgment(judge, self.services.settings.current.agent.model, alive, tokens)

    # The drill's switch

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


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
