"""The real Alertmanager, on loopback."""

import json
import socket
import subprocess
from contextlib import contextmanager

from tests.support.harness import request
from tests.support.process import wait_until


@contextmanager
def running_alertmanager(program, folder, config):
    """Gives its URL."""
    (folder / "alertmanager.yml").write_text(json.dumps(config, ensure_ascii=False))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = ["--storage.path=state", f"--web.listen-address={address}", "--cluster.listen-address="]

    def ready():
        assert process.poll() is None, "Alertmanager refused its config"
        try:
            return request(f"http://{address}", "GET", "/-/ready").status == 200
        except ConnectionError:
            return False

    with subprocess.Popen([program, "--config.file=alertmanager.yml", *flags], cwd=folder) as process:
        try:
            wait_until(ready)
            yield f"http://{address}"
        finally:
            process.kill()
