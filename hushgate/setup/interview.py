"""The guided set-up: from a bot token to a config and a first ping."""

import json
import os
import re
import secrets
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import typer

from config import loader
from config.platforms import Telegram
from config.state.folder import DataFolder, write_durably
from config.values import Duration, Hours, Secret, SecretUrl, Url, Zone
from hushgate.client import Failure
from hushgate.output import say, warn

_NO = ("", "no", "none", "off")


class Answers(NamedTuple):
    bot_token: str | None
    owner_id: int | None
    timezone: str | None
    quiet_hours: str | None
    remind_after: str | None
    watchdog_url: str | None
    data_dir: Path | None
    api_url: str | None


def _check_token(text: str) -> None:
    if not re.fullmatch(r"\d+:[\w-]+", text, re.ASCII):
        raise ValueError("that is not a bot token, which looks like 123456:ABC-DEF")


_CHECKS: dict[str, Callable[[str], object]] = {
    "bot_token": _check_token,
    "timezone": Zone,
    "quiet_hours": Hours,
    "remind_after": Duration,
    "watchdog_url": SecretUrl,
    "api_url": Url,
}
_QUESTIONS = {
    "quiet_hours": "Quiet hours, when only criticals ping (like 22:00-07:00)",
    "remind_after": "Repeat a critical until you acknowledge it, after (like 30m; otherwise daily)",
    "watchdog_url": "An outside URL to ping while all is well, so that you hear if this machine dies",
}


def set_up(given: Answers, config: Path | None, *, force: bool) -> None:
    path, asking = (config or loader.usual_path()).resolve(), given.bot_token is None
    for name, check in _CHECKS.items():
        try:
            if (text := getattr(given, name)) is not None:
                check(text)
        except ValueError as error:
            raise Failure(f"--{name.replace('_', '-')}: {error}") from None
    if asking and not sys.stdin.isatty():
        raise Failure("there is no terminal to ask in; give --bot-token, or set HUSHGATE_BOT_TOKEN")
    if path.exists() and not (force or (asking and typer.confirm(f"{path} exists. Replace it, and keep a copy?"))):
        raise Failure(f"{path} exists, and is left as it was; --force replaces it")
    answers = given._replace(data_dir=given.data_dir.resolve() if given.data_dir else _old_data_dir(path))
    if answers.owner_id is None and DataFolder(answers.data_dir or loader.load_data_dir(None)).owner():
        raise Failure("a gateway is running, and would take the code that you send; stop it, or give --owner-id")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)

    answers = _connect_bot(answers)
    answers = _ask_preferences(answers) if asking else answers._replace(timezone=answers.timezone or _machine_zone())
    _write(path, _config_text(answers))
    _send_test(loader.load(path).platforms.telegram)
    flag = "" if path == loader.usual_path().resolve() else f" --config {shlex.quote(str(path))}"
    say("\nNext:")
    say(f"  hushgate run{flag}\n      starts the gateway here")
    say(f"  hushgate service install --start{flag}\n      or keeps it running for good")
    say(f"  hushgate send Hello{flag}\n      sends a message through it")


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


def _connect_bot(answers: Answers) -> Answers:
    if answers.bot_token is None:
        say("hushgate reaches you through a Telegram bot of your own.")
        say("To make one, open https://t.me/BotFather, send /newbot, and copy the token that it gives you.\n")
    while True:
        token = answers.bot_token or _ask("Bot token (it stays hidden)", _check_token, hidden=True)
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
        return answers._replace(bot_token=token)
    code = f"{secrets.randbelow(10**8):08}"
    say(f"\nTo show that you are its owner, send the code {code} to @{name},")
    say(f"or open https://t.me/{name}?start={code} and press Start. Waiting…")
    sys.stdout.flush()
    owner = pairing.wait_for_code(bot, code)
    say(f"Got it from {owner.name} (id {owner.id}).\n")
    return answers._replace(bot_token=token, owner_id=owner.id)


def _ask_preferences(answers: Answers) -> Answers:
    said: dict[str, Any] = {"timezone": answers.timezone or _ask("Time zone", Zone, _machine_zone())}
    for name, question in _QUESTIONS.items():
        said[name] = getattr(answers, name) or _ask(question, _CHECKS[name], "none")
    return answers._replace(**said)


def _ask(question: str, check: Callable[[str], object], default: str | None = None, *, hidden: bool = False) -> str:
    """Asks until the answer is good. One that may be declined comes back empty."""
    while True:
        text: str = typer.prompt(question, default, hide_input=hidden).strip()
        if default in _NO and text.lower() in _NO:
            return ""
        try:
            check(text)
        except ValueError as error:
            warn(f"  {error}")
        else:
            return text


def _config_text(answers: Answers) -> str:
    def line(key: str, value: object, example: str = "", indent: str = "") -> str:
        return (
            f"{indent}{key}: {json.dumps(str(value), ensure_ascii=False)}" if value else f"{indent}# {key}: {example}"
        )

    return f"""\
# This file holds the bot's token, so only you can read it.
# `hushgate config check` shows every setting. SIGHUP reloads all here but `platforms` and `data_dir`.

platforms:
  telegram:
{line("token", answers.bot_token, indent="    ")}
    owner_id: {answers.owner_id}  # nobody else is obeyed
{line("api_url", answers.api_url, "https://api.telegram.org", "    ")}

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


def _send_test(bot: Telegram | None) -> None:
    from hushgate.setup import pairing

    assert bot is not None
    pairing.send_test(bot)
    say("Sent a test message: look at your phone.")
