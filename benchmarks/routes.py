"""Each webhook route and a check's ping, from the start of a POST to its answer."""

import http.client
import statistics
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing

from benchmarks.process import HOST, Gateway
from benchmarks.report import Figure
from tests.support import webhooks
from tests.support.process import Failed

_SMALL_POSTS, _LARGE_POSTS = 200, 10
# Each post's number takes the place of the mark, so that none is a repeat.
_MARK = "POST-NUMBER"
_LINE = f"Job {_MARK} failed on worker 7: exit status 1\n"


def measure(options: Namespace) -> Iterator[Figure]:
    with Gateway(checks={"backup": {"period_m": 60}}) as gateway:
        yield from _time(gateway, "check ping", f"/ping/{gateway.token}/backup", {}, _LINE.encode(), _SMALL_POSTS)
        for sender, (path, headers, body) in webhooks.samples(_LINE).items():
            yield from _time(gateway, sender, path, headers, body, _SMALL_POSTS)
        for sender, (path, headers, body) in _large().items():
            yield from _time(gateway, sender, path, headers, body, _LARGE_POSTS)


def _large() -> dict[str, tuple[str, dict[str, str], object]]:
    """Large as each sender's bodies get large: many alerts, many commits, or a long text."""
    alerts = webhooks.group(*(webhooks.alert(f"host-{n}:9100", summary=_LINE) for n in range(1000)))
    push = webhooks.event(ref="refs/heads/main", commits=[{"message": _LINE * 10, "added": ["a.py"] * 20}] * 2000)
    return webhooks.samples(_LINE * 4000) | {
        "alertmanager": ("/hooks/alertmanager", {}, alerts),
        "grafana": ("/hooks/grafana", {}, alerts),
        "github": ("/hooks/github", {"X-GitHub-Event": "push"}, push),
    }


def _time(
    gateway: Gateway, sender: str, path: str, headers: dict[str, str], body: object, posts: int
) -> Iterator[Figure]:
    template, headers = webhooks.encoded(body), {"Authorization": f"Bearer {gateway.token}", **headers}
    seconds, cpu_before = [], gateway.cpu_seconds()
    with closing(http.client.HTTPConnection(HOST, gateway.port, timeout=60)) as connection:
        for number in range(posts):
            data = template.replace(_MARK.encode(), b"%0*d" % (len(_MARK), number))
            started = time.perf_counter()
            connection.request("POST", path, data, headers)
            response = connection.getresponse()
            answer = response.read()
            seconds.append(time.perf_counter() - started)
            if response.status != 200:
                raise Failed(f"{path} answered {response.status}: {answer[:300]!r}")
    gateway.wait_until_decided()
    name = f"{sender}, {len(template):,} bytes"
    yield Figure(f"{name}: median", statistics.median(seconds) * 1000, "ms")
    yield Figure(f"{name}: CPU until decided", (gateway.cpu_seconds() - cpu_before) / posts * 1000, "ms")
