"""`hushgate open`."""

from typing import Annotated

from typer import Option

from hushgate import options
from hushgate.client import Target
from hushgate.output import say
from protocols.text import plural


def open_page(
    browser: Annotated[bool, Option(help="Without one, only print the link and its code.")] = True,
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
    code = client.call("POST", "/v1/page/codes", dict[str, str])["code"]
    # The last is the public address. What follows # is sent to no server, and so is in no proxy's log.
    link = f"{client.urls[-1]}/#{code}"
    say(f"{link}\nOn another device, open the page and type {code}. It works once, within five minutes.")
    if browser:
        import webbrowser

        webbrowser.open(link)
