"""`hushgate open`."""

from typing import Annotated

from typer import Option

from hushgate.client import Target
from hushgate.commands import options
from hushgate.output import say
from protocols.text import plural


def open_page(
    browser: Annotated[bool, Option(help="With --no-browser, only print the link and its code.")] = True,
    sign_out: Annotated[bool, Option("--sign-out", help="Sign every browser out instead.")] = False,
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
) -> None:
    """Open the gateway's page in a browser, signed in."""
    client = Target(config, url, token).client()
    if sign_out:
        say(f"signed out {plural(client.call('DELETE', '/v1/page/sessions', dict[str, int])['ended'], 'browser')}")
        return
    maker, answer = client.reach("POST", "/v1/page/codes", dict[str, str])
    # A code works only on the host that made it. Of a local gateway's addresses, the last is the public one.
    address, code = maker if url else client.urls[-1], answer["code"]
    # What follows # is sent to no server, and so is in no proxy's log.
    link = f"{address}/#{code}"
    say(f"{link}\nOn another device, open the page and type {code}. It works once, within five minutes.")
    if browser:
        import webbrowser

        webbrowser.open(link)
