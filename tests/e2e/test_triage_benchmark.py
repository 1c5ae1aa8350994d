"""The benchmark's figures are published, so what it counts is checked on a log whose answers are known."""

from argparse import Namespace

from benchmarks.chatter import _real_chatter


def test_the_chatter_benchmark_counts_calls_and_mentions(tmp_path):
    lines = [
        *(f"[09:00] <ana> line {number}" for number in range(4)),
        "[09:01] <bo> kim: are you there?",
        *(f"[09:02] <kim> answer {number}" for number in range(5)),
    ]
    (tmp_path / "log").write_text("\n".join(lines))
    figures = _real_chatter(Namespace(chat=[tmp_path / "log"], chat_model=None), tmp_path)
    found = {figure.name: figure.value for figure in figures}

    assert (found["stand-in, as logged: calls"], found["stand-in, spread: calls"]) == (1, 2)
    assert (found["of which mention the owner"], found["stand-in: mentions missed"]) == (1, 0)
