"""Loads the model's prompts: the built-in Markdown files, with those that the owner's folder adds or replaces."""

import hashlib
from pathlib import Path
from typing import NamedTuple

BUILT_IN = Path(__file__).with_name("prompts")
MAX_CHARACTERS = 100_000


class Prompts(NamedTuple):
    text: str
    revision: str


def read_prompts(folder: str | None) -> Prompts:
    if folder and not Path(folder).is_dir():
        raise ValueError(f"`agent.prompts`: {folder} is not a folder")
    folders = [BUILT_IN, *([Path(folder)] if folder else [])]
    files = {file.name.lower(): file for each in folders for file in sorted(each.glob("[!.]*.[mM][dD]"))}
    text = "\n\n".join(_read(files[name]) for name in sorted(files))
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"`agent.prompts`: the prompts are over the limit of {MAX_CHARACTERS:,} characters")
    return Prompts(text, hashlib.sha256(text.encode()).hexdigest()[:12])


def _read(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        raise ValueError(f"`agent.prompts`: cannot read {file} as UTF-8 text: {error}") from None
