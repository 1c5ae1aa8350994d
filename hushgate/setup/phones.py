"""What the owner does on a phone to reach the gateway, with a QR code to save typing."""

import sys
from urllib.parse import urlsplit

import segno

from hushgate.output import say


def show_ntfy_steps(base_url: str, topic: str, token: str) -> None:
    parts = urlsplit(base_url)
    # The app's links have no room for a path, nor for a password.
    if not parts.path:
        say("\nInstall the ntfy app. On Android, scan this to subscribe:")
        _show_code(f"ntfy://{parts.netloc}/{topic}{'?secure=false' * (parts.scheme == 'http')}")
        say("Then add this user in its settings. On an iPhone, add a subscription on another server, and type it all:")
    else:
        say("\nInstall the ntfy app, and add a subscription on another server:")
    say(f"  server    {base_url}\n  topic     {topic}\n  user      phone\n  password  {token}")


def show_push_steps(public_url: str) -> None:
    say("\nOnce the gateway runs, open this on the phone. On an iPhone, add it to the Home Screen and open it there.")
    _show_code(f"{public_url}/phones")
    say("Sign in with the code that `hushgate open` prints, and tap “Get notifications here”.")


def _show_code(link: str) -> None:
    if sys.stdout.isatty():
        # In fixed colours, since a code that is inverted by a light terminal does not scan everywhere.
        print("\x1b[97;40m", end="")
        segno.make_qr(link).terminal(compact=True, border=2)
        print("\x1b[0m", end="")
    say(f"  {link}")
