"""Opens a platform by its name, which is its key under `platforms` in the config and its folder here.

To add one, write that folder with a `DESCRIPTOR`, and give it a settings class and a field in config/platforms.py.
An SDK is imported only where its platform is configured: aiogram alone takes seconds.
"""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pkgutil import resolve_name

from actors.runtime.clock import Clock
from config.platforms import Platforms
from platforms.base import Host, Platform
from platforms.descriptor import Descriptor
from platforms.feed import Feed

_IMPORTS = threading.Lock()


@contextmanager
def _loading() -> Iterator[None]:
    # Two threads that import one package with cycles in it can each see it half made.
    with _IMPORTS:
        modules = len(sys.modules)
        yield
        if len(sys.modules) > modules:
            # An SDK's many objects would otherwise be walked by every full collection, mid-delivery.
            gc.freeze()


def descriptor_of(name: str) -> Descriptor:
    descriptor: Descriptor = resolve_name(f"platforms.{name}:DESCRIPTOR")
    return descriptor


@_loading()
def open_platform(name: str, host: Host) -> Platform:
    platforms = host.settings.current.platforms
    return _make(name, host if name in platforms.hosted else platforms.named(name))


def _make(name: str, argument: object) -> Platform:
    platform: Platform = resolve_name(descriptor_of(name).platform)(argument)
    return platform


@_loading()
def open_feed(name: str, platforms: Platforms, clock: Clock) -> Feed:
    if (kind := descriptor_of(name).feed) is None:
        raise LookupError(f"{name} cannot listen")
    feed: Feed = resolve_name(kind)(platforms.named(name), clock)
    return feed


def unusable_settings(platforms: Platforms) -> Iterator[str]:
    for name in platforms.configured:
        if descriptor_of(name).checks_settings:
            with closing(_make(name, platforms.named(name))) as platform:
                yield from platform.unusable
