"""Rules about the source that neither ruff nor mypy can state."""

import re
import tomllib

from tests.support.process import CHECKOUT


def lines_matching(pattern, folders):
    files = (file for folder in folders for file in (CHECKOUT / folder).rglob("*.py"))
    return [f"{file}: {line}" for file in files for line in file.read_text().splitlines() if re.search(pattern, line)]


def test_few_events_escape_the_type_checker():
    """Only a query knows what it selects, so the store's readers may say `Any`. Elsewhere, name the payloads."""
    packages = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["importlinter"]["root_packages"]
    assert len(lines_matching(r"Event\[Any\]", packages)) <= 25
    assert len(lines_matching(r"Draft\[Any\]", packages)) <= 25


def test_no_test_imports_another():
    assert not lines_matching(r"^\s*(from|import) tests\.(unit|timelines|integration|e2e|conftest)", ["tests"])
