"""Who may see the page: one-time codes, and the sessions that they are exchanged for.

Each is an empty file, so both of the gateway's ports know of it and it outlives a restart.
Its name is keyed with the owner's tokens: it gives no secret away, and changing a token ends them all.
"""

import hmac
import os
import secrets
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Literal

from actors.runtime.services import Services
from stream.store import Unavailable

Kind = Literal["code", "session"]
_LIFE: dict[Kind, timedelta] = {"code": timedelta(minutes=5), "session": timedelta(days=30)}
_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"  # None that looks like another.


class Sessions:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._folder = services.folder.path / "page"
        self._owner_token = services.folder.token()

    def new_code(self) -> str:
        code = "".join(secrets.choice(_LETTERS) for _ in range(12))
        self._keep("code", code)
        return f"{code[:4]}-{code[4:8]}-{code[8:]}"

    def spend_code(self, typed: str) -> bool:
        file = self._file("code", "".join(filter(str.isalnum, typed)).lower())
        fresh = self._fresh(file)
        try:
            file.unlink()  # Of two who race, one fails here.
        except FileNotFoundError:
            return False
        return fresh

    def begin(self) -> str:
        session = secrets.token_hex(32)
        self._keep("session", session)
        return session

    def is_open(self, session: str) -> bool:
        return self._fresh(self._file("session", session))

    def end(self, session: str) -> None:
        self._file("session", session).unlink(missing_ok=True)

    def end_all(self) -> int:
        ended = sum(map(self._fresh, self._folder.glob("*.session")))
        for file in self._folder.glob("*"):
            file.unlink(missing_ok=True)
        return ended

    def _keep(self, kind: Kind, secret: str) -> None:
        for old in self._folder.glob("*"):
            if not self._fresh(old):
                old.unlink(missing_ok=True)
        file, expires = self._file(kind, secret), (self._services.clock.now() + _LIFE[kind]).timestamp()
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            file.touch()
            os.utime(file, (expires, expires))
        except OSError as error:
            raise Unavailable(f"cannot write to {self._folder}: {error.strerror}") from None

    def _fresh(self, file: Path) -> bool:
        """Its time of modification is when it expires."""
        with suppress(FileNotFoundError):
            left = timedelta(seconds=file.stat().st_mtime - self._services.clock.now().timestamp())
            # Much more than a whole life is left only if the clock was set back.
            return timedelta() < left < 2 * _LIFE["code" if file.suffix == ".code" else "session"]
        return False

    def _file(self, kind: Kind, secret: str) -> Path:
        configured = self._services.settings.current.http.token
        key = f"{self._owner_token} {configured.reveal() if configured else ''}"
        return self._folder / f"{hmac.digest(key.encode(), secret.encode(errors='replace'), 'sha256').hex()}.{kind}"
