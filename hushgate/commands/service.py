"""`hushgate service install`."""

import sys
from typing import Annotated

from typer import Option

from hushgate.commands import options


def service_install(
    config: options.Config = None,
    launchd: Annotated[bool, Option("--launchd/--systemd", help="Default: this machine's.")] = sys.platform == "darwin",
    system_user: Annotated[
        str | None, Option("--system", metavar="USER", help="Install for the whole machine, to run as this user.")
    ] = None,
    start: Annotated[bool, Option("--start", help="Also enable and start it.")] = False,
    only_print: Annotated[bool, Option("--print", help="Print the unit, and write nothing.")] = False,
    force: Annotated[bool, Option("--force", help="Replace a unit that differs.")] = False,
) -> None:
    """Write a systemd or launchd unit that keeps the gateway running."""
    from hushgate.setup import service

    plan = service.plan(config, system_user, launchd=launchd, hide_secrets=only_print)
    if only_print:
        print(plan.files[plan.unit].decode(), end="")
    else:
        service.install(plan, start=start, force=force)
