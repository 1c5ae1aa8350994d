"""`hushgate init`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from hushgate.commands import options


def init(
    config: options.Config = None,
    platform: Annotated[
        Literal["telegram", "ntfy", "push", "slack", "discord"] | None, Option(help="How to reach you. Default: asked.")
    ] = None,
    public_url: Annotated[
        str | None, Option(help="Where your phone reaches the gateway. With it, ntfy and push ask nothing.")
    ] = None,
    bot_token: Annotated[
        str | None, Option(envvar="HUSHGATE_BOT_TOKEN", help="The Telegram bot's token. With it, nothing is asked.")
    ] = None,
    owner_id: Annotated[int | None, Option(min=1, help="Your Telegram id. Default: learnt from a code.")] = None,
    timezone: Annotated[str | None, Option(help="Like Europe/Berlin. Default: this machine's.")] = None,
    quiet_hours: Annotated[str | None, Option(help="Like 22:00-07:00: only criticals ping then.")] = None,
    remind_after: Annotated[str | None, Option(help="Like 30m: repeat a critical until it is acknowledged.")] = None,
    watchdog_url: Annotated[str | None, Option(help="Pinged while the gateway is healthy.")] = None,
    data_dir: Annotated[Path | None, Option(help="Default: the platform's state folder.")] = None,
    api_url: Annotated[str | None, Option(help="An API server other than the chat platform's own.")] = None,
    force: Annotated[bool, Option("--force", help="Replace an existing config, and keep a copy of it.")] = False,
) -> None:
    """Connect your phone or a chat, and write a config."""
    from hushgate.setup.interview import Answers, set_up

    token = bot_token and bot_token.strip()  # One that was read from a file ends in a newline.
    preferences = timezone, quiet_hours, remind_after, watchdog_url, data_dir
    given = Answers(token, owner_id, *preferences, api_url, platform, public_url)
    set_up(given, config, force=force)
