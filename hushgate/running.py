"""`hushgate run` and `hushgate rollback`."""

from config import loader
from hushgate import options


def run(config: options.Config = None) -> None:
    """Start the gateway. SIGHUP reloads the config; SIGTERM or Ctrl-C stops it in order."""
    from hushgate.serving import serve

    serve(loader.find(config))


def rollback(config: options.Config = None) -> None:
    """rollback."""
