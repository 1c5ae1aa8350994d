"""`hushgate import alertmanager`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from config import loader
from hushgate.client import Failure
from hushgate.output import warn, yaml_text


def import_alertmanager(
    file: Annotated[Path, Argument(metavar="FILE", help="Alertmanager's config.")],
    # Not read. A shell alias may give it to every command.
    _config: Annotated[Path | None, Option("--config", hidden=True)] = None,
) -> None:
    """Print the rules that do what an alertmanager.yml does, and list what cannot be carried over."""
    from hushgate.alertmanager_import.convert import convert

    try:
        config, notes = convert(loader.contents(file))
    except ValueError as error:
        raise Failure(f"{file}: {error}") from None
    except RecursionError:
        raise Failure(f"{file}: the file is nested too deeply") from None
    print("# Imported from Alertmanager." if config else "# Alertmanager's config needs no rules here.", flush=True)
    if config:
        sys.stdout.buffer.write(yaml_text(config).encode())
        sys.stdout.buffer.flush()
    for note in notes:
        warn(note)
