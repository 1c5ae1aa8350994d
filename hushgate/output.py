"""Printing, for people and for programs."""

import io
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

import msgspec

from protocols.text import printable


def say(text: str) -> None:
    print(printable(text))


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def yaml_text(tree: object) -> str:
    """For pasting into a config, so no line is folded."""
    from ruamel.yaml import YAML

    yaml, written = YAML(), io.StringIO()
    yaml.width = sys.maxsize
    yaml.indent(sequence=4, offset=2)
    yaml.dump(tree, written)
    return written.getvalue()


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Never wraps or cuts a cell, so that ids can be copied and lines can be searched."""
    cells = [list(header), *([" ".join(str(cell).split()) for cell in row] for row in rows)]
    widths = [min(40, max(map(len, column))) for column in zip(*cells, strict=True)]
    say("\n".join("  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in cells))


def when(at: datetime) -> str:
    return at.astimezone().isoformat(" ", "seconds")[:19]
