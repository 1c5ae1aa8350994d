"""Every sender that works unchanged: where it posts, how it is read, and how it is answered."""

from collections.abc import Callable
from typing import NamedTuple

from protocols.formats import alertmanager, apprise, github, gotify, kuma, ntfy, slack
from protocols.formats.wire import Post
from protocols.messages import Message


class Signature(NamedTuple):
    header: str
    read: Callable[[Post], tuple[bytes, str]]
    """What was signed, and its HMAC-SHA256 in hex."""


class Format(NamedTuple):
    name: str
    """The source of its messages, unless the token fixes another."""
    routes: dict[str, tuple[str, ...]]
    """The methods of each path. Each is served with a slash at its end too."""
    translate: Callable[[Post], list[Message]]
    # Each gives a body: a string is sent as it is, and anything else as JSON.
    answer: Callable[[Post, list[Message], list[str]], object] = lambda post, messages, flows: {"flowIds": flows}
    refusal: Callable[[int, str], object] = lambda status, cause: {"error": cause}
    signature: Signature | None = None
    former_name: Callable[[str, list[str]], str] | None = None
    """Which of its source's open incidents a recovery ends, for a sender whose names can change."""
    upload_name: Callable[[Post], str | None] = lambda head: None
    """For a sender whose whole body may be a file: see `ntfy.upload_name`."""
    embeds_files: bool = False
    """It sends files in a multipart form, or in JSON fields called `base64`."""


_WRITE = ("POST", "PUT")
_TOPIC = f"/ntfy/{{topic:{ntfy.TOPIC}}}"


def _hook(name: str, methods: tuple[str, ...] = _WRITE) -> dict[str, tuple[str, ...]]:
    return {f"/hooks/{name}": methods, f"/hooks/{name}/{{key}}": methods}


FORMATS = (
    Format("alertmanager", _hook("alertmanager"), alertmanager.translate),
    Format(
        "grafana",
        _hook("grafana"),
        alertmanager.translate_grafana,
        signature=Signature("X-Grafana-Alerting-Signature", alertmanager.grafana_signature),
    ),
    Format("kuma", _hook("kuma", (*_WRITE, "GET")), kuma.translate, former_name=kuma.former_name),
    Format("github", _hook("github"), github.translate, signature=Signature("X-Hub-Signature-256", github.signature)),
    # Alertmanager takes any answer but exactly `ok` for a failure.
    Format("slack", _hook("slack"), slack.translate, lambda post, messages, flows: "ok", lambda status, cause: cause),
    Format("apprise", _hook("apprise"), apprise.translate, embeds_files=True),
    Format(
        "ntfy",
        {
            "/": ("POST",),  # Apprise's ntfy URL has no room for a base path.
            "/ntfy": _WRITE,
            _TOPIC: _WRITE,
            _TOPIC.replace("/{", "//{", 1): _WRITE,  # A client joins its path to a server URL that ends in a slash.
            f"{_TOPIC}/{{verb:publish|send|trigger}}": (*_WRITE, "GET"),
            f"{_TOPIC}/{{sequence:{ntfy.TOPIC}}}": _WRITE,
        },
        ntfy.translate,
        ntfy.answer,
        ntfy.refusal,
        upload_name=ntfy.upload_name,
    ),
    Format(
        "gotify",
        dict.fromkeys(("/gotify/message", "/gotify//message"), ("POST",)),
        gotify.translate,
        gotify.answer,
        gotify.refusal,
    ),
)
