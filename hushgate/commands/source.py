"""`hushgate source add`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from config import loader
from config.state.address import local_url
from config.state.folder import DataFolder
from config.state.source_tokens import RIGHTS, SourceTokens
from config.values import Url
from hushgate.client import Client, Down, Failure, Target
from hushgate.commands import options
from hushgate.output import print_json, say, warn
from hushgate.setup.snippets import SNIPPETS, snippet
from protocols.record import GATEWAY

_GOTIFY_CLIENTS = ("gotify", "apprise-gotify", "shoutrrr")
_FOR = f"Whose snippet to print: {', '.join(SNIPPETS)}. Default: NAME if it is one of these, else curl."
_CAN = "What it may do in Alertmanager's API: read, silence, read,silence, or none."


def source_add(
    name: Annotated[str, Argument(help="What its messages are shown as coming from.")],
    sender: Annotated[str | None, Option("--for", metavar="SENDER", help=_FOR)] = None,
    base_url: Annotated[str | None, Option(metavar="URL", help="Where the sender reaches the gateway.")] = None,
    replace: Annotated[bool, Option("--replace", help="Make a new token, and end the old one.")] = False,
    can: Annotated[str | None, Option(metavar="RIGHTS", help=_CAN)] = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Make a token for a sender, and print what to paste into it. Run it again to see the same token."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise Failure("a source's name is up to 64 letters, digits, dots, dashes and underscores, such as nightly-ci")
    if name == GATEWAY:
        raise Failure(f"`{GATEWAY}` is the source of the gateway's own messages; choose another name")
    given_sender = sender
    sender = (sender or (name if name.lower() in SNIPPETS else "curl")).lower()
    if sender not in SNIPPETS:
        raise Failure(f"there is no snippet for {sender!r}; choose from {', '.join(SNIPPETS)}")
    asked = set((can or "none").replace(" ", "").split(","))
    if asked != {"none"} and not asked.issubset(RIGHTS):
        raise Failure("--can takes read, silence, read,silence, or none")
    folder = Target(config).folder()
    url = _address(base_url, folder, config)

    folder.create()
    tokens = SourceTokens(folder.path)
    old = tokens.current().get(name)
    # A new token for the same sender keeps its rights. One made after a revocation does not.
    rights = tokens.rights(name, old) if old and can is None else {right for right in RIGHTS if right in asked}
    kept = None if replace else old
    token = kept or tokens.make(name, like_gotifys=sender in _GOTIFY_CLIENTS)
    tokens.grant(name, rights)
    if sender in _GOTIFY_CLIENTS and not re.fullmatch(r"A.{14}", token):
        warn("Shoutrrr takes only a token of Gotify's form, which this one is not. Add --replace to make one.")
    works = _try(token, folder, tokens.file(name))
    if as_json:
        print_json({"source": name, "token": token, "url": url, "snippet": snippet(sender, url, token)})
        return
    warn(f"{name} {'already has a' if kept else 'has a new'} token, which {works}.")
    warn(f"To revoke it, delete {tokens.file(name)}\n")
    if rights and not given_sender:
        warn(f"It can also {' and '.join(sorted(rights))} through Alertmanager's API, at this address:")
    say(
        url.replace("://", f"://{name}:{token}@", 1)
        if rights and not given_sender
        else snippet(sender, url, token).rstrip()
    )
    if not base_url and re.match(r"http://(127\.|localhost:|\[::1])", url):
        warn("\nOnly this machine can reach that address. For a sender elsewhere, give --base-url.")


def _address(given: str | None, folder: DataFolder, config: Path | None) -> str:
    if given:
        try:
            return str(Url.parse(given)).rstrip("/")
        except ValueError as error:
            raise Failure(f"--base-url: {error}") from None
    if running := folder.running():
        return running.url
    listen = loader.load_listen(loader.find(config))
    return local_url(listen.host, listen.port)


def _try(token: str, folder: DataFolder, file: Path) -> str:
    """An empty list of messages proves the token, and stores nothing."""
    if (running := folder.running()) is None:
        return "will work once the gateway runs"
    try:
        Client((running.url,), token).call("POST", "/v1/messages", list[object], b"[]")
    except Down:
        return "will work once the gateway answers"
    except Failure:
        raise Failure(f"the gateway cannot read {file}; delete it, and run this as the gateway's own user") from None
    return "works now"
