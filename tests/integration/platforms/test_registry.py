"""Each platform's settings lead to its folder, and nothing loads an SDK before it is needed."""

import subprocess
import sys
from pkgutil import resolve_name

import pytest

from config.platforms import CONSOLE, Platforms, traits_of
from platforms.base import Platform
from platforms.feed import Feed
from platforms.registry import descriptor_of

NAMES = (*Platforms.__struct_fields__, CONSOLE)


@pytest.mark.parametrize("name", NAMES)
def test_a_descriptor_names_a_platform_and_a_feed_if_its_settings_can_listen(name):
    descriptor = descriptor_of(name)
    assert issubclass(resolve_name(descriptor.platform), Platform)
    listens = descriptor.feed is not None and issubclass(resolve_name(descriptor.feed), Feed)
    assert listens == hasattr(traits_of(name), "listen")


def test_reading_the_descriptors_loads_no_sdk():
    code = f"import sys, platforms.registry as r; list(map(r.descriptor_of, {NAMES})); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"aiogram", "slack_sdk", "discord", "apprise"}.isdisjoint(loaded)
