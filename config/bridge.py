"""The settings under `bridge`."""

from typing import Literal

from config.section import Section


class Bridge(Section, frozen=True):
    mode: Literal["off", "observe", "claim", "emit", "own"] = "off"
    prefix: str = "joelclaw"
    name: str = "koko"
