"""What one host's data folder holds that the others need: its spool, and the tokens of `source add`."""

import hashlib
import os
import time
from pathlib import Path

import msgspec

from config.state.folder import DataFolder, write_durably
from config.state.source_tokens import RIGHTS, SourceTokens
from protocols.record import GATEWAY
from stream.standby.redis_log import RedisLog

_REVOKED = ""


def pass_spool_on(folder: DataFolder, log: RedisLog) -> None:
    """On a standby, which may never get the lease. A crash passes a file on twice, and its id makes that harmless."""
    for file in sorted([*folder.spool.glob("*.json"), *folder.spool.glob("*.withdrawal")]):
        log.spool(msgspec.msgpack.encode((file.name, file.stat().st_mtime, file.read_bytes())))
        file.unlink()


def tell_owner(log: RedisLog, id_: str, text: str) -> None:
    """From any host, and with no use of its disk. However often an id is given, it is one message."""
    body = msgspec.json.encode({"source": GATEWAY, "id": id_, "text": text})
    log.spool(msgspec.msgpack.encode((f"{time.time_ns():020}-{os.getpid()}.json", time.time(), body)))


def take_spool_in(folder: DataFolder, log: RedisLog) -> None:
    for item in log.spooled():
        name, written_at, data = msgspec.msgpack.decode(item, type=tuple[str, float, bytes])
        arriving = folder.spool / "arriving"
        write_durably(arriving, data)
        os.utime(arriving, (written_at, written_at))
        arriving.rename(folder.spool / Path(name).name)
        log.unspool(item)


def share_tokens(folder: DataFolder, log: RedisLog) -> None:
    """A token that was made or removed here since the last time goes to Redis. For the rest, Redis is right."""
    files, seen_file = SourceTokens(folder.path), folder.path / "shared-tokens"
    seen = msgspec.json.decode(seen_file.read_bytes(), type=dict[str, str]) if seen_file.exists() else {}
    here = {
        source: "\n".join([token, *sorted(files.rights(source, token))]) for source, token in files.current().items()
    }
    shared, now_seen = log.tokens(), {}
    for source in {Path(name).name for name in (*here, *shared, *seen)}:
        token = here.get(source, _REVOKED)
        if source not in shared or _digest(token) != seen.get(source, _digest(_REVOKED)):
            log.share_token(source, token)
        elif shared[source] != token:
            token = shared[source]
            _write(files, source, token)
        now_seen[source] = _digest(token)
    if now_seen != seen:
        write_durably(seen_file, msgspec.json.encode(now_seen))


def _write(files: SourceTokens, source: str, shared: str) -> None:
    """`shared` is a token and then its rights, a line each."""
    token, *rights = shared.split("\n")
    if token == _REVOKED:
        files.file(source).unlink(missing_ok=True)
    else:
        files.save(source, token)
    files.grant(source, {right for right in RIGHTS if right in rights})


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
