"""Decides when this host is the one to tell the owner that Redis is down. The direct line does the telling."""

import http.client
import threading
import time
from contextlib import closing
from datetime import datetime
from urllib.parse import urlsplit

from actors.runtime.clock import SystemClock
from config.settings import LiveSettings
from platforms.base import Host
from platforms.registry import open_platform
from protocols.events import HOST
from stream.standby.redis_log import Holder
from supervisors.direct_line import DirectLine

_FAULT = "redis"
_LOOK_SECONDS = 0.5


class OutageNotice:
    """On a thread of its own, so that a slow host or SDK cannot hold up a takeover."""

    def __init__(self, settings: LiveSettings, direct: DirectLine, process: str) -> None:
        self._settings, self._direct, self._process = settings, direct, process
        self._works = False
        self._failing_since: float | None = None
        self._last_holder: Holder | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="outage-notice", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(1)

    def redis_fails(self, last_holder: Holder | None) -> None:
        self._works, self._last_holder = False, last_holder
        self._failing_since = self._failing_since or time.monotonic()

    def redis_works(self) -> None:
        self._works, self._failing_since = True, None

    def _run(self) -> None:
        platforms = self._settings.current.platforms
        # This connects to nothing. It loads each SDK, which would otherwise add seconds to a takeover.
        for name in platforms.configured:
            open_platform(name, Host(self._settings, SystemClock())).close()
        while not self._stopping.wait(_LOOK_SECONDS):
            since, now = self._failing_since, datetime.now(self._settings.current.timezone.info)
            if self._works:
                self._direct.mended(_FAULT, f"hushgate works again\n{HOST} has Redis back, since {now:%a %H:%M}.")
            elif since and self._is_lasting(since) and not self._last_holder_tells():
                self._direct.fault(
                    _FAULT,
                    f"hushgate cannot use Redis\nAs of {now:%a %H:%M}, {HOST} refuses new messages, and passes on "
                    "only criticals. `hushgate status` there says why.",
                )

    def _is_lasting(self, since: float) -> bool:
        return time.monotonic() - since > 2 * self._settings.current.stream.lease_s

    def _last_holder_tells(self) -> bool:
        """A standby speaks only if it cannot find that host, which may have died along with Redis."""
        if (holder := self._last_holder) is None or holder.process == self._process:
            return False
        address = urlsplit(holder.url)
        if holder.host != HOST and address.hostname in ("127.0.0.1", "::1"):
            return False
        try:
            with closing(http.client.HTTPConnection(address.netloc, timeout=5)) as connection:
                connection.request("GET", "/healthz")
                connection.getresponse()
        except OSError, http.client.HTTPException:
            return False
        return True
