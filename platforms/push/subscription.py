"""A browser's push subscription, and the rule that keeps one from aiming the gateway at a private address."""

import base64
import ipaddress
import socket
from typing import TYPE_CHECKING

from aiohttp import ThreadedResolver
from aiohttp.abc import ResolveResult
from msgspec import Struct
from yarl import URL

from config import platforms
from platforms.phone_store import PhoneStore
from protocols.intake import BadInput

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey

_MAX_ENDPOINT = 2048


class Keys(Struct, frozen=True):
    p256dh: str
    auth: str

    def decoded(self) -> tuple[bytes, bytes]:
        return base64.urlsafe_b64decode(f"{self.p256dh}=="), base64.urlsafe_b64decode(f"{self.auth}==")


class Subscription(Struct, frozen=True):
    """All of it is secret, so no error may quote it."""

    endpoint: str
    keys: Keys

    def __repr__(self) -> str:
        return "Subscription(hidden)"

    @property
    def origin(self) -> str:
        return str(URL(self.endpoint).origin())

    @property
    def is_apples(self) -> bool:
        return (URL(self.endpoint).host or "").endswith(".push.apple.com")

    def is_trusted(self, config: platforms.Push) -> bool:
        return self.origin in map(str, config.trusted_origins)

    def check_endpoint(self, config: platforms.Push) -> None:
        """A name is checked again at each connection, by `PublicResolver`."""
        try:
            url = URL(self.endpoint)
            usable = len(self.endpoint) <= _MAX_ENDPOINT and url.user is None and url.password is None
            if usable and (self.is_trusted(config) or (url.scheme == "https" and _may_be_public(url.raw_host or ""))):
                return
        except ValueError:
            pass
        raise BadInput("a push endpoint must be a public https address")

    def check_keys(self) -> None:
        from cryptography.hazmat.primitives.asymmetric import ec  # Slow to import, and large.

        try:
            point, auth = self.keys.decoded()
            ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point)
            if (len(point), len(auth)) == (65, 16):
                return
        except ValueError:
            pass
        raise BadInput("`keys` must hold a P-256 public key as `p256dh`, and 16 bytes as `auth`")

    def encrypt(self, payload: bytes) -> bytes:
        """With the library under pywebpush, which itself would load `requests` too, and add 6 MB."""
        import http_ece
        from cryptography.hazmat.primitives.asymmetric import ec

        (point, auth), once = self.keys.decoded(), ec.generate_private_key(ec.SECP256R1())
        return bytes(http_ece.encrypt(payload, private_key=once, dh=point, auth_secret=auth, version="aes128gcm"))


class PublicResolver(ThreadedResolver):
    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        if public := [each for each in await super().resolve(host, port, family) if _is_public(each["host"])]:
            return public
        raise OSError("it has no public address")


def signing_key(store: PhoneStore) -> EllipticCurvePrivateKey:
    """The VAPID key. Every subscription is bound to it."""
    from cryptography.hazmat.primitives.asymmetric import ec

    return ec.derive_private_key(int.from_bytes(store.key("vapid")[:31]) + 1, ec.SECP256R1())


def public_key(store: PhoneStore) -> str:
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    point = signing_key(store).public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
    return base64.urlsafe_b64encode(point).decode().rstrip("=")


def _may_be_public(host: str) -> bool:
    try:
        return _is_public(host)
    except ValueError:
        # An address can also be written as 127.1 or 0x7f.1, and no resolver is asked about those.
        name, _, top = host.rstrip(".").rpartition(".")
        return bool(name) and top[:1].isalpha() and top not in ("localhost", "local", "internal", "lan")


def _is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    return ip.is_global and not ip.is_multicast
