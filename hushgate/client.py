"""Talks to a running gateway. It imports little, since a command's whole run is mostly imports."""

import http.client
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, urlsplit

import msgspec

from config import loader
from config.state.folder import DataFolder
from protocols.intake import BadInput

if TYPE_CHECKING:
    from config.settings import Settings
    from stream.views.reader import Views

_UPLOAD_SECONDS = 120


class Failure(Exception):
    """Ends a command with one line and a non-zero status."""


class Down(Failure):
    """The gateway did not answer, or asked us to come back."""


class Gone(Failure):
    """The question is closed, with no answer."""

    def __init__(self, complaint: str, why: str) -> None:
        super().__init__(complaint)
        self.why = why


TROUBLE = (Failure, loader.ConfigError, BadInput, OSError)
"""What a command reports in one line. Anything else is a bug."""


class Form(NamedTuple):
    """A message's JSON with its files, each a name and its content."""

    message: bytes
    files: Sequence[tuple[str, bytes]]

    def encoded(self) -> tuple[str, list[bytes]]:
        """Its Content-Type, and its pieces."""
        boundary, pieces = os.urandom(16).hex(), []
        parts = ((f"name=file; filename*=UTF-8''{quote(name, safe='')}", content) for name, content in self.files)
        for disposition, content in [("name=message", self.message), *parts]:
            pieces += [
                f"--{boundary}\r\nContent-Disposition: form-data; {disposition}\r\n\r\n".encode(),
                content,
                b"\r\n",
            ]
        return f"multipart/form-data; boundary={boundary}", [*pieces, f"--{boundary}--\r\n".encode()]


Body = bytes | Form | None


class Client(NamedTuple):
    urls: tuple[str, ...]
    """Tried in order."""
    token: str

    def call[T](self, method: str, path: str, kind: type[T], body: Body = None, timeout: float = 5) -> T:
        return self.reach(method, path, kind, body, timeout)[1]

    def reach[T](self, method: str, path: str, kind: type[T], body: Body = None, timeout: float = 5) -> tuple[str, T]:
        """The URL that answered, and its answer."""
        troubles = []
        for url in self.urls:
            try:
                return url, self._call(url, method, path, kind, body, timeout)
            except Down as down:  # A standby refuses, and another of the hosts may hold the lease.
                troubles.append(str(down))
        raise Down("; ".join(dict.fromkeys(troubles)))

    def _call[T](self, url: str, method: str, path: str, kind: type[T], body: Body, timeout: float) -> T:
        try:
            status, data = self._exchange(url, method, path, body, timeout)
        except (OSError, http.client.HTTPException) as error:
            raise Down(f"no answer from {url}: {error}") from None
        try:
            if status < 300:
                return msgspec.json.decode(data or b"null", type=kind)
            # Under /api/v2, a refusal has one of Alertmanager's two shapes.
            said = msgspec.json.decode(data, type=dict[str, Any] | str)
            refusal = {"error": said} if isinstance(said, str) else said
            complaint = refusal["message" if "code" in refusal and path.startswith("/api/v2") else "error"]
            if status == 410:
                raise Gone(complaint, refusal["why"])
        except msgspec.DecodeError, KeyError:
            complaint = f"{url} answered {status}, and not as hushgate does"
        # A proxy in front of a remote gateway may answer 408 or 429.
        raise (Down if status >= 500 or status in (408, 429) else Failure)(complaint)

    def _exchange(self, url: str, method: str, path: str, body: Body, timeout: float) -> tuple[int, bytes]:
        target = urlsplit(url)
        connect = http.client.HTTPSConnection if target.scheme == "https" else http.client.HTTPConnection
        with closing(connect(target.netloc, timeout=timeout)) as connection:
            headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
            content: bytes | list[bytes] | None
            if isinstance(body, Form):
                headers["Content-Type"], content = body.encoded()
                headers["Content-Length"] = str(sum(map(len, content)))
                connection.connect()  # A host that is down still costs only `timeout`.
                connection.sock.settimeout(_UPLOAD_SECONDS)
            else:
                content = body
            connection.request(method, target.path.rstrip("/") + path, content, headers)
            response = connection.getresponse()
            return response.status, response.read()


class Target(NamedTuple):
    """The gateway that a command is about: one at a URL, or the one that owns the local data folder."""

    config: Path | None
    url: str | None = None
    token: str | None = None

    def folder(self) -> DataFolder:
        return DataFolder(loader.load_data_dir(loader.find(self.config)))

    def client(self) -> Client:
        if self.url:
            return self._remote(self.url)
        folder = self.folder()
        if (running := folder.running()) is None:
            raise Down(f"no gateway is running on {folder.path}")
        return Client((running.control_url, running.url), folder.token())

    @contextmanager
    def open_store(self) -> Iterator[Views]:
        """Reads the local store directly, which works while the gateway is down."""
        from stream.schema import StoreError, open_for_reading
        from stream.views.reader import Views

        try:
            db = open_for_reading(self.folder().store)
        except StoreError as error:
            raise Failure(str(error)) from None
        with closing(Views(db)) as views:
            yield views

    def with_advice(self, settings: Settings) -> Settings:
        """Adds the advice that is applied, if there is a store to say."""
        from stream.reports.advice import applied_advice

        try:
            with self.open_store() as views:
                return settings.with_advice(applied_advice(views).proposals)
        except Failure:
            return settings

    def _remote(self, url: str) -> Client:
        from config.values import Secret, Url

        try:
            urls = tuple(str(Url.parse(each)).rstrip("/") for each in url.split(","))
            if self.token:
                return Client(urls, Secret.parse(self.token).reveal())
        except ValueError as error:
            raise Failure(str(error)) from None
        # The local token goes nowhere but to the gateway that made it.
        folder = self.folder()
        if (running := folder.running()) and running.url == ",".join(urls).replace("//localhost:", "//127.0.0.1:"):
            return Client((running.url,), folder.token())
        if self.config and (token := loader.load(self.config).http.token):
            return Client(urls, token.reveal())
        raise Failure(f"{url} needs a token: set HUSHGATE_TOKEN")
