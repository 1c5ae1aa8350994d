"""Reads an owner's labelled messages: CSV, TSV or JSON lines."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from hushgate.client import Failure
from protocols.text import one_line

Label = Literal["actionable", "fyi", "noise", "no"]
"""No means not actionable: fyi and noise are both right."""

MAX_BYTES = 25 * 1024 * 1024
_LABELS: dict[str, Label] = {
    "actionable": "actionable", "yes": "actionable", "true": "actionable", "1": "actionable",
    "no": "no", "false": "no", "0": "no",
    "fyi": "fyi",
    "noise": "noise",
}  # fmt: skip
_COLUMNS = {"text": "text", "message": "text", "label": "label", "category": "label"}
Fields = dict[str, str]


class Row(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    text: str
    label: Label
    author: str = "someone"
    channel: str = "general"
    line: int = 0


def read_labelled(path: Path) -> list[Row]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError("the file is over the limit of 25 MiB")
        text = data.decode("utf-8-sig")
        records = _json_lines(text) if text.lstrip().startswith(("{", "[")) else _table(text)
        if not (rows := [_row(line, fields) for line, fields in records]):
            raise ValueError("it holds no messages")
    except OSError as error:
        raise Failure(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Failure(f"{path}: it is not UTF-8 text; save it as CSV UTF-8") from None
    except ValueError as error:
        raise Failure(f"{path}: {error}") from None
    return rows


def _column(name: str) -> str:
    return _COLUMNS.get(name.strip().lower(), name.strip().lower())


def _row(line: int, fields: Fields) -> Row:
    text, word = fields.get("text", "").strip(), fields.get("label", "").strip()
    if (label := _LABELS.get(word.lower())) is None:
        wrong = f"{one_line(word, 40)!r} is not a label" if word else "it has no `label`"
        raise ValueError(f"line {line}: {wrong}; write actionable, fyi or noise, or yes or no")
    if not text:
        raise ValueError(f"line {line}: it has no `text`")
    known = {key: value for key in ("author", "channel") if (value := fields.get(key, "").strip().lstrip("#@"))}
    return Row(text, label, line=line, **known)


def _json_lines(text: str) -> Iterator[tuple[int, Fields]]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            try:
                record = msgspec.json.decode(line, type=dict[str, object])
            except msgspec.DecodeError, RecursionError:
                raise ValueError(f"line {number}: write one JSON object a line, as `jq -c` does") from None
            yield number, {_column(key): str(value) for key, value in record.items() if value is not None}


def _table(text: str) -> Iterator[tuple[int, Fields]]:
    csv.field_size_limit(MAX_BYTES)
    for delimiter in "\t,;":
        _, first = next(_cells(text, delimiter, csv.QUOTE_MINIMAL, strict=False), (0, []))
        names, labels = [_column(cell) for cell in first], [cell.strip().lower() in _LABELS for cell in first]
        headed = {"text", "label"} <= set(names)
        if headed or sorted(labels) == [False, True]:
            names = names if headed else ["label" if is_label else "text" for is_label in labels]
            for line, cells in _records(text, delimiter)[headed:]:
                if "".join(cells[len(names) :]).strip():
                    raise ValueError(f"line {line}: it has too many columns; quote text that holds {delimiter!r}")
                yield line, dict(zip(names, cells, strict=False))
            return
    raise ValueError("the first line must name the columns `text` and `label`, or be just a label and a text")


def _records(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    if delimiter == "\t":
        # A spreadsheet quotes the cells of a TSV, and a script does not.
        with suppress(ValueError):
            return list(_cells(text, delimiter, csv.QUOTE_MINIMAL))
        return list(_cells(text, delimiter, csv.QUOTE_NONE))
    return list(_cells(text, delimiter, csv.QUOTE_MINIMAL))


def _cells(text: str, delimiter: str, quoting: Literal[0, 3], strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    stream = io.StringIO(text, newline="")
    reader = csv.reader(stream, delimiter=delimiter, quoting=quoting, strict=strict, skipinitialspace=True)
    try:
        yield from ((reader.line_num, cells) for cells in reader if "".join(cells).strip())
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}; check its quotes") from None
