"""The log as a Redis Stream. Every write is one script, which first checks the writer's fencing token.

An entry is one batch of events. It names the position that it follows, so a host can tell a gap or a fork.
The log starts from an image: a compressed copy of a whole store.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from redis import Redis, ResponseError
from redis.backoff import NoBackoff
from redis.retry import Retry

from protocols.events import Event, decode_events

_TIMEOUT_SECONDS, _LARGE_TIMEOUT_SECONDS = 3, 25
_LARGE_BYTES = 512 * 1024
_KEYS = ("lease", "state", "log", "image", "image:draft")
_NAMES = "local lease, state, log, image, draft = unpack(KEYS)\n"
_FENCE = "if redis.call('GET', lease) ~= ARGV[1] then return 0 end\n"

_ACQUIRE = """
local held = redis.call('GET', lease)
if held and cjson.decode(held).process ~= cjson.decode(ARGV[1]).process then return 0 end
if (redis.call('HGET', state, 'position') or '') ~= ARGV[3] then return 0 end
redis.call('SET', lease, ARGV[1], 'PX', ARGV[2])
return 1"""
_RENEW = _FENCE + "return redis.call('PEXPIRE', lease, ARGV[2])"
_RELEASE = _FENCE + "return redis.call('DEL', lease)"
# A second try after a lost reply finds its own position, and adds nothing.
_APPEND = f"""{_FENCE}
local position = redis.call('HGET', state, 'position')
if position == ARGV[3] then return 1 end
if position ~= ARGV[2] then return 0 end
redis.call('XADD', log, ARGV[4], 'after', ARGV[2], 'events', ARGV[5])
redis.call('HSET', state, 'position', ARGV[3])
redis.call('HINCRBY', state, 'grown', #ARGV[5])
return 1"""
_UPLOAD = f"""{_FENCE}
if ARGV[2] == '0' then redis.call('DEL', draft) end
if redis.call('RPUSH', draft, ARGV[3]) ~= ARGV[2] + 1 then return 0 end
return redis.call('EXPIRE', draft, 600)"""
# Entries since the image before stay, so that a standby that lags a little need not start again.
_INSTALL = f"""{_FENCE}
local before = redis.call('HGET', state, 'image')
redis.call('RENAME', draft, image)
redis.call('PERSIST', image)
redis.call('HSET', state, 'image', ARGV[2], 'imaged_at', redis.call('TIME')[1], 'grown', 0)
if ARGV[3] == '' then
    redis.call('XTRIM', log, 'MINID', string.match(before, '^%d+') .. '-1')
else
    redis.call('DEL', log)
    redis.call('HSET', state, 'position', ARGV[2], 'id', ARGV[3])
end
return 1"""
_LOOK = "return {redis.call('GET', lease), redis.call('HGETALL', state), redis.call('TIME')[1]}"


class Position(NamedTuple):
    """An event's place, with enough of it that two histories never agree by chance."""

    sequence: int
    mark: str

    @staticmethod
    def of(sequence: int, flow: str, recorded_at: datetime) -> Position:
        return Position(sequence, f"{flow}@{recorded_at.timestamp():.6f}")

    @staticmethod
    def parse(written: bytes) -> Position:
        sequence, _, mark = written.decode().partition(" ")
        return Position(int(sequence), mark)

    def __str__(self) -> str:
        return f"{self.sequence} {self.mark}"


START = Position(0, "")


class Holder(msgspec.Struct, frozen=True):
    """The lease's value. The whole of it is the fencing token, and no two terms share one."""

    host: str
    url: str
    process: str
    term: int


class State(NamedTuple):
    holder: Holder | None
    position: Position | None = None
    """None: Redis holds no log."""
    id: str = ""
    image: Position = START
    image_age_seconds: int = 0
    grown: int = 0
    """Bytes appended since the image."""


class Entry(NamedTuple):
    after: Position
    events: list[Event]


class Fenced(Exception):
    """The lease, or the log, is not as this writer left it. Nothing was written."""


def _client(url: str, seconds: float) -> Redis:
    # Only the caller knows whether a call may be repeated, and how long a sender can wait.
    return Redis.from_url(
        url, socket_timeout=seconds, socket_connect_timeout=_TIMEOUT_SECONDS, retry=Retry(NoBackoff(), 0)
    )


class RedisLog:
    """Any call may raise RedisError."""

    def __init__(self, url: str, prefix: str) -> None:
        self._redis, self._for_large = _client(url, _TIMEOUT_SECONDS), _client(url, _LARGE_TIMEOUT_SECONDS)
        self._keys = [f"{prefix}:{name}" for name in _KEYS]
        self._log, self._image = f"{prefix}:log", f"{prefix}:image"
        self._spool, self._tokens = f"{prefix}:spool", f"{prefix}:tokens"
        self._ready = f"{prefix}:ready"

    def close(self) -> None:
        self._redis.close()
        self._for_large.close()

    def _run(self, script: str, *arguments: Any) -> Any:
        large = any(isinstance(argument, bytes) and len(argument) > _LARGE_BYTES for argument in arguments)
        return (self._for_large if large else self._redis).eval(
            _NAMES + script, len(self._keys), *self._keys, *arguments
        )

    def _fenced(self, script: str, holder: Holder, *arguments: Any) -> None:
        if not self._run(script, msgspec.json.encode(holder), *arguments):
            raise Fenced("Redis no longer has this host as the owner")

    # Anyone's calls

    def state(self) -> State:
        lease, fields, now = self._run(_LOOK)
        holder = msgspec.json.decode(lease, type=Holder) if lease else None
        if not (state := dict(zip(fields[::2], fields[1::2], strict=True))):
            return State(holder)
        position, image = Position.parse(state[b"position"]), Position.parse(state[b"image"])
        age = int(now) - int(state[b"imaged_at"])
        return State(holder, position, state[b"id"].decode(), image, age, int(state[b"grown"]))

    def after(self, sequence: int) -> list[Entry]:
        found: Any = self._redis.xrange(self._log, f"{sequence}-1", count=64)
        return [Entry(Position.parse(fields[b"after"]), decode_events(fields[b"events"])) for _, fields in found]

    def image(self) -> Iterator[bytes]:
        """If it is replaced meanwhile, the pieces fail their checksum."""
        index = 0
        while isinstance(piece := self._redis.lindex(self._image, index), bytes):
            yield piece
            index += 1

    def weak_settings(self) -> list[str] | None:
        """Those with which Redis can lose what it has acknowledged. None: it will not say."""
        needed = {
            "appendonly": "yes",
            "appendfsync": "always",
            "no-appendfsync-on-rewrite": "no",
            "maxmemory-policy": "noeviction",
        }
        try:
            found: Any = {name: self._redis.config_get(name) for name in needed}
        except ResponseError:
            return None
        if not all(found.values()):
            return None
        return [f"`{name} {good}`" for name, good in needed.items() if found[name][name] != good]

    def say_ready(self, host: str, seconds: float) -> None:
        self._redis.set(self._ready, host, px=int(seconds * 1000))

    def has_ready_standby(self) -> bool:
        return bool(self._redis.exists(self._ready))

    def spool(self, file: bytes) -> None:
        self._redis.rpush(self._spool, file)

    def spooled(self) -> list[bytes]:
        files: Any = self._redis.lrange(self._spool, 0, 63)
        return list(files)

    def unspool(self, file: bytes) -> None:
        self._redis.lrem(self._spool, 1, file)  # type: ignore[arg-type]

    def tokens(self) -> dict[str, str]:
        found: Any = self._redis.hgetall(self._tokens)
        return {source.decode(): token.decode() for source, token in found.items()}

    def share_token(self, source: str, token: str) -> None:
        self._redis.hset(self._tokens, source, token)

    # The lease holder's calls. Each may raise Fenced.

    def acquire(self, holder: Holder, seconds: float, expected: Position | None) -> None:
        """Only if nothing was appended since the caller looked."""
        self._fenced(_ACQUIRE, holder, int(seconds * 1000), str(expected or ""))

    def renew(self, holder: Holder, seconds: float) -> None:
        self._fenced(_RENEW, holder, int(seconds * 1000))

    def release(self, holder: Holder) -> None:
        self._fenced(_RELEASE, holder)

    def append(self, holder: Holder, after: Position, events: Sequence[Event]) -> Position:
        last = events[-1]
        position = Position.of(last.sequence, last.flow_id, last.recorded_at)
        self._fenced(_APPEND, holder, str(after), str(position), f"{last.sequence}-0", msgspec.json.encode(events))
        return position

    def put_image(self, holder: Holder, pieces: Iterable[bytes], position: Position, restart_as: str = "") -> None:
        """Trims the log. With `restart_as`, an id, the log starts afresh from this image."""
        for index, piece in enumerate(pieces):
            self._fenced(_UPLOAD, holder, index, piece)
        self._fenced(_INSTALL, holder, str(position), restart_as)
