"""The guided set-up: from the choice of a platform to a config and a first ping."""

import json
import os
import re
import secrets
import shlex
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import typer

from config import loader
from config.escalation import RemindAfter
from config.platforms import Telegram, traits_of
from config.settings import LiveSettings, Settings
from config.state.folder import DataFolder, write_durably
from config.values import Hours, Secret, SecretUrl, Url, Zone
from hushgate.client import Failure
from hushgate.output import say, warn
from hushgate.setup import guides
from hushgate.setup.questions import ask
from protocols.deliveries import Part
from protocols.events import fingerprint, new_flow_id


class Answers(NamedTuple):
    bot_token: str | None
    owner_id: int | None
    timezone: str | None
    quiet_hours: str | None
    remind_after: str | None
    watchdog_url: str | None
    data_dir: Path | None
    api_url: str | None
    platform: str | None
    public_url: str | None


def _check_token(text: str) -> None:
    if not re.fullmatch(r"\d+:[\w-]+", text, re.ASCII):
        raise ValueError("that is not a bot token, which looks like 123456:ABC-DEF")


_CHECKS: dict[str, Callable[[str], object]] = {
    "bot_token": _check_token,
    "timezone": Zone,
    "quiet_hours": Hours,
    "remind_after": RemindAfter,
    "watchdog_url": SecretUrl,
    "api_url": Url,
}
_QUESTIONS = {
    "quiet_hours": "Quiet hours, when only criticals ping (like 22:00-07:00)",
    "remind_after": "Remind you of a critical after (like 5m, or off; otherwise 15 minutes, an hour, then daily)",
    "watchdog_url": "An outside URL to ping while all is well, so that you hear if this machine dies",
}


def set_up(given: Answers, config: Path | None, *, force: bool) -> None:
    path = (config or loader.usual_path()).resolve()
    # These flags are Telegram's unless another platform is named.
    platform = given.platform or ("telegram" if given.bot_token or given.owner_id or given.api_url else None)
    needed = {"telegram": given.bot_token, "ntfy": given.public_url, "push": given.public_url}
    asking = not needed.get(platform or "")
    checks = _CHECKS.copy()
    checks["public_url"] = partial(guides.check_public_url, platform or "")
    for name, check in checks.items():
        try:
            if (text := getattr(given, name)) is not None:
                check(text)
        except ValueError as error:
            raise Failure(f"--{name.replace('_', '-')}: {error}") from None
    if asking and not sys.stdin.isatty():
        raise Failure("there is no terminal to ask in; give --bot-token, or --platform ntfy or push with --public-url")
    if path.exists() and not (force or (asking and typer.confirm(f"{path} exists. Replace it, and keep a copy?"))):
        raise Failure(f"{path} exists, and is left as it was; --force replaces it")
    answers = given._replace(data_dir=given.data_dir.resolve() if given.data_dir else _old_data_dir(path))
    platform = platform or guides.choose_platform()
    hosted = traits_of(platform).hosted
    if hosted and (platform != given.platform or not given.public_url):
        answers = answers._replace(public_url=guides.ask_public_url(platform))
    keys = _telegram_keys(answers) if platform == "telegram" else guides.GUIDES[platform](asking=asking)
    if answers.api_url and not hosted:
        keys["api_url"] = answers.api_url
    answers = _ask_preferences(answers) if asking else answers._replace(timezone=answers.timezone or _machine_zone())
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _write(path, _config_text(answers, platform, keys))
    if hosted:
        _show_phone_steps(loader.load(path))
    else:
        _send_test(platform, loader.load(path))
    flag = "" if path == loader.usual_path().resolve() else f" --config {shlex.quote(str(path))}"
    say("\nNext:")
    if _in_container():
        say("  docker compose up --detach\n      starts the gateway, and keeps it running")
        say(f"  docker compose exec hushgate hushgate send Hello{flag}\n      sends a message through it")
        return
    say(f"  hushgate run{flag}\n      starts the gateway here")
    say(f"  hushgate service install --start{flag}\n      or keeps it running for good")
    say(f"  hushgate send Hello{flag}\n      sends a message through it")


def _in_container() -> bool:
    return bool(os.environ.get("HUSHGATE_IN_CONTAINER"))


def _old_data_dir(path: Path) -> Path | None:
    """A new config must not leave the open incidents and questions behind."""
    with suppress(loader.ConfigError):
        return loader.load_data_dir(path)
    # Written down, since cron and MCP clients do not pass the variable on.
    return loader.load_data_dir(None) if os.environ.get("XDG_STATE_HOME") else None


def _machine_zone() -> str:
    try:
        return str(loader.load(None).timezone)
    except loader.ConfigError:
        return "UTC"


def _telegram_keys(answers: Answers) -> guides.Keys:
    if answers.owner_id is None and DataFolder(answers.data_dir or loader.load_data_dir(None)).running():
        raise Failure("a gateway is running, and would take the code that you send; stop it, or give --owner-id")
    if answers.bot_token is None:
        say("hushgate reaches you through a Telegram bot of your own.")
        say("To make one, open https://t.me/BotFather, send /newbot, and copy the token that it gives you.\n")
    while True:
        token = answers.bot_token or ask("Bot token (it stays hidden)", _check_token, hidden=True)
        say("Asking Telegram…")
        from hushgate.setup import pairing  # It takes seconds, so not before the first question.

        bot = Telegram(Secret(token), 0, Url(answers.api_url)) if answers.api_url else Telegram(Secret(token), 0)
        try:
            name = pairing.bot_name(bot)
            break
        except pairing.BadToken as error:
            if answers.bot_token:
                raise
            warn(str(error))
    say(f"The token works: the bot is @{name}.")
    if answers.owner_id is not None:
        return {"token": token, "owner_id": answers.owner_id}
    code = f"{secrets.randbelow(10**8):08}"
    say(f"\nTo show that you are its owner, send the code {code} to @{name},")
    say(f"or open https://t.me/{name}?start={code} and press Start. Waiting…")
    sys.stdout.flush()
    owner = pairing.wait_for_code(bot, code)
    say(f"Got it from {owner.name} (id {owner.id}).\n")
    return {"token": token, "owner_id": owner.id}


def _ask_preferences(answers: Answers) -> Answers:
    said: dict[str, Any] = {"timezone": answers.timezone or ask("Time zone", Zone, _machine_zone())}
    for name, question in _QUESTIONS.items():
        said[name] = getattr(answers, name) or ask(question, _CHECKS[name], "none")
    return answers._replace(**said)


def _config_text(answers: Answers, platform: str, keys: guides.Keys) -> str:
    def line(key: str, value: object, example: str = "", indent: str = "") -> str:
        return (
            f"{indent}{key}: {json.dumps(str(value), ensure_ascii=False)}" if value else f"{indent}# {key}: {example}"
        )

    listen = traits_of(platform).hosted and guides.listen_address(answers.public_url or "")
    return f"""\
# This file may hold tokens, so only you can read it.
# `hushgate config check` shows every setting. SIGHUP reloads all here but `platforms` and `data_dir`.

platforms:
  {platform}:{"".join(f"\n    {key}: {json.dumps(value)}" for key, value in keys.items()) or " {}"}

# Where your phone reaches the gateway. Links and buttons start with it.
{line("public_url", answers.public_url, "https://hushgate.example.com")}
{f"http:\n{line('listen', listen, indent='  ')}\n" if listen else ""}
# Days, quiet hours and the digest go by this zone.
{line("timezone", answers.timezone)}

# Only criticals ping in these hours. The rest comes as one message when they end.
{line("quiet_hours", answers.quiet_hours, "22:00-07:00")}

# What was not worth a ping comes once a day.
digest:
  at: "07:30"

# A critical that you have not acknowledged pings again once a day, or after this long.
latch:
{line("remind_after", answers.remind_after, "30m", "  ")}

# Pinged while the gateway is healthy, so that something outside notices if it dies.
{line("watchdog_url", answers.watchdog_url, "https://watchdog.example/ping/KEY")}

# Where messages and state are kept. The default is the platform's state folder.
{line("data_dir", answers.data_dir, "/var/lib/hushgate")}
"""


def _write(path: Path, text: str) -> None:
    if path.exists():
        copies = (path.with_name(f"{path.name}.old{n or ''}") for n in range(sys.maxsize))
        copy = next(copy for copy in copies if not copy.exists())
        write_durably(copy, path.read_bytes())
        say(f"The old config is now {copy}.")
    write_durably(path, text.encode())
    say(f"Wrote {path}.")


def _send_test(name: str, settings: Settings) -> None:
    from actors.runtime.clock import SystemClock
    from platforms.base import Envelope, Host, PlatformError
    from platforms.registry import open_platform

    part = Part("hushgate\nThis is a test. What needs you will arrive here.", bold=len("hushgate"))
    try:
        with closing(open_platform(name, Host(LiveSettings(settings), SystemClock()))) as platform:
            platform.send(part, Envelope(fingerprint(new_flow_id())))
    except PlatformError as error:
        raise Failure(f"the config is written, but the test message failed: {error}") from None
    say("Sent a test message: look at your phone.")


def _show_phone_steps(settings: Settings) -> None:
    from hushgate.setup import phones

    url, listen = str(settings.public_url), str(settings.http.listen)
    port = listen.rpartition(":")[2]
    if (direct := guides.listen_address(url)) and _in_container():
        say(f"In compose.yaml, publish the port as {direct}:{port}. It is plain HTTP, so only for a network you trust.")
    elif direct:
        say(f"The gateway will listen on {listen}, in plain HTTP. Do that only on a network that you trust.")
    else:
        target = f"127.0.0.1:{port}" if listen.startswith("0.0.0.0:") else listen
        say(f"Have a reverse proxy pass {url} on to http://{target}.")
    if ntfy := settings.platforms.ntfy:
        phones.show_ntfy_steps(url, ntfy.topic, ntfy.token.reveal())
    else:
        phones.show_push_steps(url)
