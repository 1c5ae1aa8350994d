"""`hushgate config check`."""

import sys

from config import loader
from hushgate.client import Failure
from hushgate.commands import options
from hushgate.output import print_json, say


def config_check(config: options.Config = None, as_json: options.Json = False) -> None:
    """Check the config, and print it with defaults filled in and secrets hidden."""
    path = loader.find(config)
    effective = loader.shown(path)
    from platforms.registry import unusable_settings

    if unusable := "; ".join(unusable_settings(loader.load(path).platforms)):
        raise Failure(f"{path}: {unusable}")
    if as_json:
        print_json(effective)
        return
    from ruamel.yaml import YAML

    say(f"# {path} is valid" if path else "# No config file: these are the defaults")
    YAML().dump(effective, sys.stdout)
