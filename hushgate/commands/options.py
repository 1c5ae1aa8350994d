"""The options that commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Config = Annotated[Path | None, Option("--config", envvar="HUSHGATE_CONFIG", metavar="FILE", help="The config file.")]
Url = Annotated[str | None, Option("--url", envvar="HUSHGATE_URL", help="A remote gateway, or A,B to try each.")]
Token = Annotated[str | None, Option("--token", envvar="HUSHGATE_TOKEN", help="The token for --url.")]
Json = Annotated[bool, Option("--json", help="Print JSON, for programs.")]
