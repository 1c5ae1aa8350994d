"""A real Redis on loopback, for the `start_redis` fixture."""

import socket
import subprocess
from contextlib import suppress

import redis

from tests.support.harness import eventually


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class RedisServer:
    """After `kill`, `start` brings it back at the same address and with the same files."""

    def __init__(self, program, folder, options):
        folder.mkdir()
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, retry=None)
        self._argv = [program, "--bind", "127.0.0.1", "--port", str(self.port), "--dir", folder, "--save", "", *options]
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._argv, stdout=subprocess.DEVNULL)
        eventually(self._answers)

    def _answers(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()

    def kill(self):
        self.client.close()
        self.process.kill()
        self.process.wait()


def remember(server):
    """Returns a function that puts Redis back as it is now, as a replica that lagged would be."""
    dumps = {key: server.client.dump(key) for key in server.client.scan_iter() if not key.endswith(b":lease")}

    def go_back():
        server.client.flushall()
        for key, dump in dumps.items():
            server.client.restore(key, 0, dump)

    return go_back
