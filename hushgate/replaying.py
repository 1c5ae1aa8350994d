"""`hushgate replay`."""

import sys
import textwrap
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Option

from config import loader
from hushgate import options
from hushgate.output import print_json, say
from protocols.text import plural


def replay(
    file: Annotated[Path, Option(help="JSON lines: a message plus `at`. `-` is standard input.")],
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Show what this config would have sent, on a simulated clock, sending nothing."""
    from hushgate.replay import read_lines
    from hushgate.replay import replay as simulate

    settings = loader.load(loader.find(config))
    with nullcontext(sys.stdin.buffer) if str(file) == "-" else file.open("rb") as lines:
        report = simulate(read_lines(lines), settings)
    if as_json:
        print_json(report)
        return
    for message in report.messages:
        if message.ping:
            first, _, rest = message.text.partition("\n")
            at = message.at.astimezone(settings.timezone.info)
            say(f"{at:%Y-%m-%d %H:%M:%S}  {first}\n{textwrap.indent(rest, '    ')}".rstrip())
    rate = f" ({report.pings / report.days:.1f} a day)" if report.days else ""
    quiet = plural(len(report.messages) - report.pings, "silent update")
    say(f"\n{plural(report.inputs, 'input')} made {plural(report.pings, 'ping')}{rate} and {quiet}")
