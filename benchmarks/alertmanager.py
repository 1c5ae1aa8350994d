"""Prometheus Alertmanager, as a yardstick. It keeps alerts in memory, where hushgate flushes each to disk."""

import json
import shutil

from benchmarks.process import HOST, Server

PROGRAM = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")


class Alertmanager(Server):
    post_path = "/api/v2/alerts"
    ready_path = "/-/ready"

    def __init__(self, **config: object) -> None:
        super().__init__()
        self._config = {"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}], **config}

    def prepare(self) -> list[str]:
        config = self.folder / "alertmanager.yaml"
        config.write_text(json.dumps(self._config))
        return [
            PROGRAM,
            f"--config.file={config}",
            f"--storage.path={self.folder / 'data'}",
            f"--web.listen-address={HOST}:{self.port}",
            "--cluster.listen-address=",
        ]
