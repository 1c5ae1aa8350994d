"""Memory while many 20 MiB files arrive at once."""

import http.client
import os
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from benchmarks.process import HOST, Gateway
from benchmarks.report import Figure
from protocols.files import MAX_FILE_BYTES
from tests.support.process import Failed

_AT_ONCE = (4, 32)


def measure(options: Namespace) -> Iterator[Figure]:
    content = os.urandom(MAX_FILE_BYTES - 8)
    with Gateway() as gateway:

        def put(pieces: list[bytes]) -> None:
            with closing(http.client.HTTPConnection(HOST, gateway.port, timeout=120)) as connection:
                headers = {"Authorization": f"Bearer {gateway.token}", "Filename": "clip.mp4"}
                connection.request("PUT", "/ntfy/camera", pieces, headers)
                if (status := connection.getresponse().status) != 200:
                    raise Failed(f"an upload got {status}")

        put([b"So that whatever loads on first use is counted."])
        gateway.wait_until_decided()
        idle = gateway.memory_mb()
        for count in _AT_ONCE:
            with ThreadPoolExecutor(count) as senders:
                uploads, most = [senders.submit(put, [os.urandom(8), content]) for _ in range(count)], idle
                while not all(upload.done() for upload in uploads):
                    most = max(most, gateway.memory_mb())
                    time.sleep(0.01)
            for upload in uploads:
                upload.result()
            yield Figure(f"extra memory with {count} files in flight", most - idle, "MB", at_most=40)
