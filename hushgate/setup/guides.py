"""What `init` says and asks for each platform but Telegram. Each guide returns the keys under its platform."""

import re
import secrets
from collections.abc import Callable
from urllib.parse import urlsplit

import typer

from config.values import BaseUrl
from hushgate.output import say
from hushgate.setup.questions import ask

Keys = dict[str, object]

MENU = {
    "telegram": "a Telegram bot of your own",
    "ntfy": "the ntfy app, with no account; it can ring through Do Not Disturb",
    "push": "hushgate's own page as an app, with no account; it needs HTTPS",
    "slack": "a Slack app of your own",
    "discord": "a Discord bot of your own",
}


def choose_platform() -> str:
    say("hushgate can reach you by:")
    for name, what in MENU.items():
        say(f"  {name:<9} {what}")
    return ask("Which", _matching("|".join(MENU), f"write one of {', '.join(MENU)}"), "telegram")


def check_public_url(platform: str, url: str) -> None:
    listen_address(str(BaseUrl(url)))  # It refuses a port that is not a number.
    if urlsplit(url).scheme != "https" and platform == "push":
        raise ValueError("Web Push needs an https:// address")


def ask_public_url(platform: str) -> str:
    say("Your phone must be able to reach this machine: through a reverse proxy or a VPN, say.")
    example = "https://hushgate.example.com" + " or http://192.168.1.20:8470" * (platform == "ntfy")
    return ask(f"Its address from there (like {example})", lambda url: check_public_url(platform, url))


def listen_address(public_url: str) -> str | None:
    """Plain HTTP to a port means that no proxy stands between, so the gateway itself must be reachable."""
    parts = urlsplit(public_url)
    direct = parts.scheme == "http" and parts.port and not parts.path.strip("/")
    if not direct:
        return None
    return f"{'127.0.0.1' if parts.hostname in ('127.0.0.1', 'localhost') else '0.0.0.0'}:{parts.port}"


def ntfy(*, asking: bool) -> Keys:
    question = "Is it an iPhone? ntfy.sh is then told of each message, though not its words, to wake the phone"
    return {"topic": "hushgate", "token": secrets.token_hex(12), "wake_iphone": asking and typer.confirm(question)}


def push(*, asking: bool) -> Keys:
    return {}


def slack(*, asking: bool) -> Keys:
    say("1. At https://api.slack.com/apps, create an app from the manifest in the manual (docs/platforms/slack.md).")
    say("2. Install it in your workspace, and copy its bot token.")
    say("3. Under Basic Information, make an app-level token with the scope connections:write.")
    say("4. In your Slack profile, choose Copy member ID.\n")
    return {
        "bot_token": ask("Bot token (it stays hidden)", _matching("xoxb-[!-~]+", "it starts with xoxb-"), hidden=True),
        "app_token": ask("App-level token (hidden)", _matching("xapp-[!-~]+", "it starts with xapp-"), hidden=True),
        "owner_id": ask("Your member ID", _matching("[UW][A-Z0-9]+", "it looks like U012AB3CD")),
    }


def discord(*, asking: bool) -> Keys:
    say("1. At https://discord.com/developers/applications, make an application. On its Bot page, reset the token.")
    say("2. Add the bot to a server of yours that allows direct messages, with your application's id in this link:")
    say("   https://discord.com/oauth2/authorize?client_id=APPLICATION_ID&scope=bot&permissions=66560")
    say("3. Turn on Developer Mode in Discord's advanced settings, and choose Copy User ID on your own profile.\n")
    return {
        "token": ask("Bot token (it stays hidden)", _matching("[!-~]+", "a token has no spaces"), hidden=True),
        "owner_id": int(ask("Your user ID", _matching("[0-9]{1,20}", "it is a long number, and not your name"))),
    }


GUIDES = {guide.__name__: guide for guide in (ntfy, push, slack, discord)}


def _matching(pattern: str, complaint: str) -> Callable[[str], None]:
    def check(text: str) -> None:
        if not re.fullmatch(pattern, text):
            raise ValueError(complaint)

    return check
