"""A real process under load, killed at random moments. Run many with `python -m tests.support.kills KILLS`."""

import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from http.client import HTTPException
from itertools import count
from pathlib import Path
from typing import NamedTuple

from config.state.folder import DataFolder
from platforms.base import REPEAT_MARK
from tests.support.harness import observation, request
from tests.support.process import Installation, wait_until

TOKEN = "the-owner"
FORMATS = 4


class Trial(NamedTuple):
    accepted: int
    lost: int
    marked_repeats: int
    unmarked_repeats: int
    audit_problems: list


def _send_until(done, folder, name, accepted):
    """Each message has a source of its own, so that each is a delivery that a kill can cut short."""
    for number in count():
        mark = f"<{name}.{number}>"
        seen = [{**observation(f"disk-{n}"), "id": f"{mark}{n}"} for n in range(5)]
        body = [{"source": mark, "id": "1", "text": "x"}, *seen]
        while True:
            with suppress(OSError, HTTPException):
                if (owner := folder.running()) and request(
                    owner.url, "POST", "/v1/messages", body, TOKEN
                ).status == 202:
                    break
            time.sleep(0.01)
        accepted.append(mark)
        if done.wait(0.01):
            return


def trial(hushgate, kills, seed=0):
    chance, accepted, done = random.Random(seed), [], threading.Event()
    hushgate.configure(http={"listen": "127.0.0.1:0", "token": TOKEN}, burst={"free": 1_000_000})
    folder, console = DataFolder(hushgate.data), hushgate.folder / "console"
    senders = [
        threading.Thread(target=_send_until, args=(done, folder, n, accepted), daemon=True) for n in range(FORMATS)
    ]
    for sender in senders:
        sender.start()
    with console.open("ab") as output:
        for _ in range(kills):
            command, before = [*hushgate.command, "run", "--config", hushgate.config], len(accepted)
            with subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE) as gateway:
                try:
                    # One kill in five comes while it is starting.
                    if chance.random() > 0.2:
                        wait_until(lambda before=before: len(accepted) > before or gateway.poll())
                    time.sleep(chance.uniform(0, 0.4))
                    assert gateway.poll() is None, gateway.stderr.read()
                finally:
                    gateway.kill()

    last = hushgate.start()
    done.set()
    for sender in senders:
        sender.join()
    wait_until(
        lambda: not (counts := last.request("GET", "/v1/status").body["counts"])["undecided"] + len(counts["queued"])
    )
    shown = re.split(r"(?m)^(?=\[)", console.read_text() + last.console)
    marks = [(mark, REPEAT_MARK in message) for message in shown for mark in re.findall(r"<[\d.]+>", message)]
    copies, unmarked = Counter(mark for mark, _ in marks), Counter(mark for mark, marked in marks if not marked)
    extra_unmarked = unmarked.total() - len(unmarked)
    return Trial(
        accepted=len(accepted),
        lost=len(set(accepted) - set(copies)),
        marked_repeats=copies.total() - len(copies) - extra_unmarked,
        unmarked_repeats=extra_unmarked,
        audit_problems=hushgate("audit", "--json").json["problems"],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder)) as installation:
        print(result := trial(installation, int(sys.argv[1]), seed=time.time_ns()))
    sys.exit(bool(result.lost or result.unmarked_repeats or result.audit_problems))
