"""A disk that is really full: a small tmpfs, mounted in a namespace of its own so that it needs no root."""

import errno
import subprocess
from pathlib import Path

import pytest

from tests.support.process import wait_until

MIB = 1024 * 1024


class Disk:
    def __init__(self, path):
        self.path = path
        self._filler = path / "filler"

    def fill(self):
        with pytest.raises(OSError) as stop, self._filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(MIB))
        assert stop.value.errno == errno.ENOSPC

    def leave(self, size):
        self.fill()
        with self._filler.open("ab") as file:
            file.truncate(file.tell() - size)

    def clear(self):
        self._filler.unlink()


@pytest.fixture
def disk(hushgate, needs):
    """Puts the data folder on it. From here on, every command runs in its namespace."""
    mount_point = hushgate.folder / "disk"
    mount_point.mkdir()
    script = f'{needs("mount")} -t tmpfs -o size=64m tmpfs "$0" && echo mounted && exec cat'
    argv = [needs("unshare"), "--map-root-user", "--mount", "sh", "-c", script, mount_point]
    enter = [needs("nsenter"), "--user", "--mount", "--preserve-credentials", "--target"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as holder:
        if (said := holder.stdout.readline().decode().strip()) != "mounted":
            pytest.skip(f"this system allows no private mount: {said}")
        disk = Disk(Path(f"/proc/{holder.pid}/root{mount_point}"))
        disk.data_dir = str(mount_point / "data")
        hushgate.configure(data_dir=disk.data_dir)
        hushgate.command = [*enter, holder.pid, *hushgate.command]
        hushgate.data = disk.path / "data"
        yield disk


def start_with_reserve(hushgate):
    gateway = hushgate.start()
    wait_until((hushgate.data / "reserve").exists)
    return gateway


def post_until_refused(gateway):
    accepted = []
    for number in range(1000):
        status, answer = gateway.request("POST", "/v1/messages", {"source": "bulk", "text": f"{number} {'x' * 2000}"})
        if status != 202:
            return accepted, status, answer["error"]
        accepted.append(answer["flowId"])
    raise AssertionError("a full disk refused nothing")
