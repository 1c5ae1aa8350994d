"""What `init` says to do next, in the environment that the Dockerfile sets."""

import re
from pathlib import Path

import pytest

from hushgate.setup.interview import Answers, set_up


@pytest.mark.parametrize(
    ("url", "advice"),
    [("https://gate.example", "on to http://127.0.0.1:8470."), ("http://192.168.1.20:9000", "as 0.0.0.0:9000:8470.")],
)
def test_init_gives_steps_that_work_from_outside_the_container(tmp_path, monkeypatch, capsys, url, advice):
    for name, value in re.findall(r"(HUSHGATE_\w+)=(\S+)", (Path(__file__).parents[2] / "Dockerfile").read_text()):
        monkeypatch.setenv(name, value)
    given = Answers(**dict.fromkeys(Answers._fields) | {"platform": "ntfy", "public_url": url, "data_dir": tmp_path})
    set_up(given, tmp_path / "config.yaml", force=False)
    shown = capsys.readouterr().out
    assert advice in shown and "docker compose up" in shown and "service install" not in shown
