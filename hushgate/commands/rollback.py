"""`hushgate rollback`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from config import loader
from config.state.folder import DataFolder
from hushgate.client import Failure, Target
from hushgate.commands import options
from hushgate.output import say


def rollback(
    config: options.Config = None,
    data_dir: Annotated[Path | None, Option(help="The data folder, if the config is too broken to name it.")] = None,
) -> None:
    """Return to the last config that ran healthy, and probe. If no gateway is running, this runs it."""
    from hushgate.probe import probe
    from hushgate.rollback import roll_back

    try:
        folder = DataFolder(data_dir) if data_dir else Target(config).folder()
    except loader.ConfigError as error:
        raise Failure(f"{error}; name the data folder with --data-dir") from None
    path = roll_back(folder, loader.find(config))
    say(f"rolled back to {path}")
    if not folder.is_locked():
        launch = folder.last_launch()
        if not (launch and launch.service):
            from hushgate.process import serve

            serve(path, probing=True)
            return
        say("waiting for the service; start it if its manager has given up")
    say(probe(folder))
