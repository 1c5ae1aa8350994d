"""The manual's config examples load, its commands exist or run, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from config import loader
from config.settings import Settings
from hushgate import cli
from tests.support.process import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
# The others start servers or name other hosts. Their features' own tests run those.
RUNNABLE = ("sending.md", "policy.md", "operations.md")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def stand_in_for(variable):
    prefixes = {
        "TELEGRAM": "1:",
        "APP_TOKEN": "xapp-",
        "USER_TOKEN": "xoxp-",
        "SLACK": "xoxb-",
        "REDIS_URL": "redis://",
    }
    prefixes |= {"APPRISE": "json://", "URL": "https://"}
    return next((prefix for word, prefix in prefixes.items() if word in variable), "") + variable.lower()


@each_page
def test_config_examples_load(page, tmp_path, monkeypatch):
    for example in blocks(page, "yaml"):
        if not example.startswith("# not hushgate"):
            for variable in re.findall(r"\$\{(\w+)\}", example):
                monkeypatch.setenv(variable, stand_in_for(variable))
            (config := tmp_path / "config.yaml").write_text(example)
            assert isinstance(loader.load(config), Settings)


@each_page
def test_each_command_and_option_that_is_named_exists(page):
    inline = re.findall(r"`hushgate ([^`]+)`", page.read_text())
    in_blocks = re.findall(r"(?m)(?:^|[(|] ?|if |&& )hushgate ([^|;&#)\n]+)", "\n".join(blocks(page, "(?:sh|console)")))
    for line in inline + in_blocks:
        command, words = typer.main.get_command(cli._commands()), re.sub(r"\"[^\"]*\"|'[^']*'", "", line).split()
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        known = {
            "--help",
            *(flag for parameter in command.params for flag in parameter.opts + parameter.secondary_opts),
        }
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line


@pytest.mark.parametrize("name", RUNNABLE)
def test_the_shell_examples_run(name, hushgate, needs):
    needs("curl")
    gateway = hushgate.start()
    script = "\n".join(blocks(CHECKOUT / "docs" / name, "sh")).replace("http://127.0.0.1:8470", gateway.url)
    environment = {**os.environ, "HUSHGATE_CONFIG": str(hushgate.config), "HUSHGATE_TOKEN": gateway.token}
    command = f'hushgate() {{ {shlex.quote(sys.executable)} -m hushgate "$@"; }}'
    done = subprocess.run(["bash", "-euc", f"{command}\n{script}"], env=environment, capture_output=True, text=True)
    assert script and (done.returncode, done.stderr) == (0, "")


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", file.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_page_is_listed_in_the_readme_and_every_key_in_the_configuration():
    readme, keys = PAGES[0].read_text(), Path(CHECKOUT, "docs/configuration.md").read_text()
    assert [page.name for page in (CHECKOUT / "docs").glob("*.md") if f"(docs/{page.name}" not in readme] == []
    assert [key for key in Settings.__struct_fields__ if not re.search(rf"`{key}[.`]", keys)] == []
