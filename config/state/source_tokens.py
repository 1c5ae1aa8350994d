"""The tokens that `hushgate source add` makes: a file each in the data folder.

Not in the config, which is the owner's to write, and may be missing, read-only, half edited or under version control.
"""

import hmac
import time
from contextlib import suppress
from pathlib import Path
from secrets import choice, token_hex
from string import ascii_letters, digits
from typing import Literal, get_args

from config.state.folder import write_durably

Right = Literal["read", "silence"]
"""What a token may do in Alertmanager's API, besides sending."""
RIGHTS: tuple[Right, ...] = get_args(Right)

_SUFFIX = ".token"
_COARSEST_FILE_TIME_NS = 2 * 10**9


class SourceTokens:
    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / "sources"
        self._read_at: int | None = None
        self._tokens: dict[str, str] = {}

    def file(self, source: str) -> Path:
        return self._folder / f"{source}{_SUFFIX}"

    def make(self, source: str, *, like_gotifys: bool = False) -> str:
        # Shoutrrr takes only 15 characters that start with A. The other 14 hold 83 random bits.
        token = "A" + "".join(choice(ascii_letters + digits) for _ in range(14)) if like_gotifys else token_hex(24)
        self.save(source, token)
        return token

    def save(self, source: str, token: str) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        write_durably(self.file(source), f"{token}\n".encode())

    def grant(self, source: str, rights: set[Right]) -> None:
        file = self.file(source).with_suffix(".can")
        if rights:
            write_durably(file, f"{','.join(sorted(rights))}\n".encode())
        else:
            file.unlink(missing_ok=True)

    def rights(self, source: str, token: str) -> set[Right]:
        """They are the added token's alone: not another's that the config gives the same source."""
        with suppress(OSError, ValueError):
            if hmac.compare_digest(self.file(source).read_bytes().strip(), token.encode()):
                granted = self.file(source).with_suffix(".can").read_text().strip().split(",")
                return {right for right in RIGHTS if right in granted}
        return set()

    def current(self) -> dict[str, str]:
        """By source. While no file is added, replaced or removed, this costs one `stat` and is the same object."""
        try:
            changed_at = self._folder.stat().st_mtime_ns
        except OSError:
            changed_at = 0
        if changed_at != self._read_at:
            # A second change within one tick of the file system's clock would leave the time as it is.
            settled = abs(time.time_ns() - changed_at) > _COARSEST_FILE_TIME_NS
            self._read_at, self._tokens = changed_at if settled else None, self._read()
        return self._tokens

    def _read(self) -> dict[str, str]:
        tokens = {}
        for file in self._folder.glob(f"*{_SUFFIX}"):
            # One bad file must not lock the other senders out, nor an empty one let everyone in.
            with suppress(OSError, UnicodeDecodeError):
                if token := file.read_text().strip():
                    tokens[file.stem] = token
        return tokens
