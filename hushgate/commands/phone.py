"""`hushgate phone`."""

from typing import Annotated
from urllib.parse import quote

import msgspec
from typer import Argument

from hushgate.client import Target
from hushgate.commands import options
from hushgate.output import print_json, say, table, when
from protocols.phones import Phone, PhoneToken
from protocols.text import plural


def phone_list(
    as_json: options.Json = False, config: options.Config = None, url: options.Url = None, token: options.Token = None
) -> None:
    """List the phones that get messages by ntfy or Web Push."""
    phones = Target(config, url, token).client().call("GET", "/v1/phones", list[Phone])
    if as_json:
        print_json(phones)
    elif phones:
        rows = ((p.id, p.platform, p.name, p.state, when(p.seen_at) if p.seen_at else "never") for p in phones)
        table(("ID", "PLATFORM", "NAME", "STATE", "LAST HEARD FROM"), rows)
    else:
        say("no phones")


def phone_add(
    name: Annotated[str, Argument(help="What to call it in the list.")],
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
) -> None:
    """Make a token for one more ntfy app, which can be revoked by itself."""
    from hushgate.setup.phones import show_ntfy_steps

    client = Target(config, url, token).client()
    added = client.call("POST", "/v1/phones", PhoneToken, msgspec.json.encode({"name": name}))
    show_ntfy_steps(added.public_url or client.urls[-1], added.topic, added.token)


def phone_revoke(
    phone: Annotated[str, Argument(metavar="ID", help="From `hushgate phone list`.")],
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
) -> None:
    """Cut a lost phone off: its messages, its buttons and its sign-in to the page."""
    answer = Target(config, url, token).client().call("DELETE", f"/v1/phones/{quote(phone, safe='')}", dict[str, int])
    say(f"revoked; signed out {plural(answer['signedOut'], 'browser')}")
