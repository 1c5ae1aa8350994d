"""Sends each message, encrypted, to the push service of every subscribed browser.

A service's 201 does not mean that anything was shown. So the page's service worker sends a receipt for a critical, and
one with no receipt is treated like an ntfy message that nobody fetched.
"""

import asyncio
import re
from typing import Any

import aiohttp
import msgspec
from py_vapid import Vapid
from yarl import URL

from platforms.base import Envelope, Host, Limits, PlatformError
from platforms.hosted import CRITICAL, SILENT, HostedPlatform, priority_of, title_and_body, using_store
from platforms.phone_store import KEPT_FOR, Kept
from platforms.phone_tokens import make_token
from platforms.push.subscription import PublicResolver, Subscription, signing_key
from protocols.deliveries import Part
from protocols.files import MAX_FILE_BYTES
from protocols.intake import BadInput
from protocols.phones import OPEN_PAGE

_MAX_PAYLOAD = 3993
"""What fits, once encrypted, in the 4,096 bytes that every service takes."""
_MAX_BUTTONS = 3
_TIMEOUT_SECONDS = 10
_SIGNED_FOR_SECONDS = 12 * 3600
_NOBODY = "no phone is subscribed: open the page on it, then System, then Phones"
_WORST_FIRST = ("unknown", "throttled", "unreachable", "rejected", "blocked")


class Push(HostedPlatform):
    name = "push"
    limits = Limits(text=1300, per_second=2, burst=10, upload_bytes=MAX_FILE_BYTES)

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        config = host.settings.current.platforms.push
        assert config is not None
        self._config = config
        self._subscriptions: dict[str, Subscription] = {}
        self._failing: dict[str, str] = {}
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        self._signed: dict[str, tuple[float, str]] = {}

    def look_at_phones(self) -> str | None:
        stored = self.store.subscriptions().items()
        self._subscriptions = {id_: msgspec.json.decode(text, type=Subscription) for id_, text in stored}
        # Safari shows each push as a new notification, and takes the permission away if one shows nothing.
        self.limits = self.limits._replace(edits=not any(each.is_apples for each in self._subscriptions.values()))
        faults = [
            f"{phone.name} no longer gets notifications: {_renewal(phone.id)}."
            if phone.state == "dead"
            else f"{phone.name} missed a notification: {self._failing[phone.id]}."
            for phone in self.store.phones()
            if phone.state == "dead" or (phone.state == "active" and phone.id in self._failing)
        ]
        # Revoking the last phone mends nothing.
        self.destinations = {"subscription": " ".join(faults) or None} if faults or self._subscriptions else {}
        return None if self._subscriptions else _NOBODY

    @using_store()
    def send(self, part: Part, envelope: Envelope) -> str:
        """A repeat needs no mark: it has the first attempt's tag, and so takes its place."""
        if nobody := self.look_at_phones():
            raise PlatformError("blocked", nobody)
        priority = priority_of(envelope)
        message = self.store.keep(self.name, envelope.key, part, priority, awaited=priority == CRITICAL)
        if message.part != part:
            message = self._keep_edit(message.id, part)._replace(priority=priority)
        self._push_to(self._subscriptions, message)
        return message.first_id

    @using_store()
    def edit(self, message_id: str, part: Part) -> None:
        self.look_at_phones()
        if able := {id_: each for id_, each in self._subscriptions.items() if not each.is_apples}:
            self._push_to(able, self._keep_edit(message_id, part))

    def _push_to(self, subscriptions: dict[str, Subscription], message: Kept) -> None:
        """It has arrived if any service took it. Trying again for the sake of one would repeat it on the others."""

        async def push_all() -> list[PlatformError | None]:
            return await asyncio.gather(*(self._push(id_, each, message) for id_, each in subscriptions.items()))

        errors = {id_: error for id_, error in zip(subscriptions, self._run(push_all), strict=True) if error}
        arrived = len(errors) < len(subscriptions)
        if arrived:
            self._failing = {id_: str(error) for id_, error in errors.items()}
        self.look_at_phones()
        if not arrived:
            raise min(errors.values(), key=lambda error: _WORST_FIRST.index(error.fault))

    async def _push(self, phone_id: str, subscription: Subscription, message: Kept) -> PlatformError | None:
        """No error quotes the library's or the service's words, which may hold the endpoint."""
        try:
            subscription.check_endpoint(self._config)
            body = subscription.encrypt(self._payload(phone_id, message))
            headers = {
                "Authorization": self._authorization(subscription.origin),
                "Content-Encoding": "aes128gcm",
                "TTL": str(int(KEPT_FOR.total_seconds())),
                # Android holds back all but `high` while it dozes.
                "Urgency": "normal" if message.priority == SILENT else "high",
            }
            session = self._session(trusted=subscription.is_trusted(self._config))
            url = URL(subscription.endpoint, encoded=True)
            async with session.post(url, data=body, headers=headers, allow_redirects=False) as response:
                status, retry_after = response.status, response.headers.get("Retry-After", "")
        except BadInput as error:
            return PlatformError("blocked", str(error))
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            return PlatformError("unreachable", f"cannot reach the push service ({type(error).__name__})")
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            return PlatformError("unknown", f"the push service did not answer ({type(error).__name__})")
        if status in (404, 410):
            self.store.retire(phone_id, "dead")
            return PlatformError("blocked", _renewal(phone_id))
        return _refusal(status, retry_after)

    def _payload(self, phone_id: str, message: Kept) -> bytes:
        """actors/web/static/service-worker.js reads this."""
        (title, body), buttons = title_and_body(message.part), message.part.buttons
        file = message.part.attachment
        whole = make_token(self.store, "read", phone_id, message)
        fields: dict[str, Any] = {
            "tag": message.first_id,
            "title": title or "hushgate",
            "body": body,
            "at": message.at,
            "silent": message.priority == SILENT,
            "receipt": make_token(self.store, "receipt", phone_id, message) if message.priority == CRITICAL else None,
            "attachment": whole if message.part.file or file else None,
            "picture": bool(file and file.picture),
            "buttons": [
                {"label": label, "token": make_token(self.store, "tap", phone_id, message, data)}
                for label, data in map(msgspec.structs.astuple, buttons[:_MAX_BUTTONS])
                if data != OPEN_PAGE
            ],
            "more": len(buttons) > _MAX_BUTTONS,
        }
        while len(payload := msgspec.json.encode(fields)) > _MAX_PAYLOAD and body:
            body = body[: len(body) * 9 // 10]
            fields |= {"body": f"{body}… (tap for the rest)", "attachment": whole}
        return payload

    def _authorization(self, origin: str) -> str:
        """Apple wants a token to be used for an hour at least."""
        now, (expires, header) = self.clock.now().timestamp(), self._signed.get(origin, (0, ""))
        if not _SIGNED_FOR_SECONDS / 2 < expires - now <= _SIGNED_FOR_SECONDS:
            public_url = self.settings.current.public_url
            contact = self._config.contact or (f"https://{URL(str(public_url)).host}" if public_url else None)
            expires = int(now) + _SIGNED_FOR_SECONDS
            claims = {"aud": origin, "exp": expires, "sub": contact or "mailto:hushgate@example.com"}
            header = Vapid(signing_key(self.store), {"no-strict": True}).sign(claims)["Authorization"]
            self._signed[origin] = expires, header
        return header

    def _session(self, *, trusted: bool) -> aiohttp.ClientSession:
        if trusted not in self._sessions:
            self._sessions[trusted] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(resolver=None if trusted else PublicResolver()),
                timeout=aiohttp.ClientTimeout(_TIMEOUT_SECONDS, connect=_TIMEOUT_SECONDS / 2),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        return self._sessions[trusted]

    async def _disconnect(self) -> None:
        for session in self._sessions.values():
            await session.close()


def _renewal(phone_id: str) -> str:
    return f"its subscription has ended. Subscribe again on the page, or run `hushgate phone revoke {phone_id}`"


def _refusal(status: int, retry_after: str) -> PlatformError | None:
    why = f"the push service answered {status}"
    if 200 <= status < 300:
        return None
    if status == 429:
        return PlatformError("throttled", why, int(retry_after) if re.fullmatch(r"[0-9]{1,5}", retry_after) else 10)
    return PlatformError("unknown" if status >= 500 else "rejected" if status in (400, 413) else "blocked", why)
