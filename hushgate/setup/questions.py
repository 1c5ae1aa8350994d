"""Asking in the terminal."""

from collections.abc import Callable

import typer

from hushgate.output import warn

_NO = ("", "no", "none", "off")


def ask(question: str, check: Callable[[str], object], default: str | None = None, *, hidden: bool = False) -> str:
    """Asks until the answer is good. One that may be declined comes back empty."""
    while True:
        text: str = typer.prompt(question, default, hide_input=hidden).strip()
        if default in _NO and text.lower() in _NO:
            return ""
        try:
            check(text)
        except ValueError as error:
            warn(f"  {error}")
        else:
            return text
