"""A sender is never left waiting for a journal that cannot write."""

import threading

import pytest

from actors.runtime import services
from stream.store import Store
from tests.support.harness import InProcess, eventually, load_settings


@pytest.fixture
def gateway(tmp_path, clock):
    with InProcess(load_settings(tmp_path), clock) as gateway:
        yield gateway


def offer(gateway, text):
    return gateway.request("POST", "/v1/messages", {"source": "test", "text": text})


def stored(gateway, text):
    return gateway.views.value("SELECT count(*) FROM events WHERE json_extract(body, '$.payload.text') = ?", text)


def test_a_post_is_refused_while_the_journal_is_down_and_is_not_stored_later(gateway, monkeypatch):
    monkeypatch.setattr(services, "_DOWN_SECONDS", 0)
    gateway.gateway.suspend("journal")
    eventually(lambda: gateway.node("journal").actor is None)
    assert offer(gateway, "refused") == (503, {"error": "the journal is down; nothing was stored"})
    gateway.gateway.resume("journal")
    eventually(lambda: gateway.gateway.services.journal.served)
    gateway.send({"source": "test", "text": "accepted"})
    assert (stored(gateway, "refused"), stored(gateway, "accepted")) == (0, 1)


def test_posts_are_refused_while_the_journal_is_wedged_and_each_is_told_where_it_stands(gateway, monkeypatch):
    freed, append = threading.Event(), Store.append
    with monkeypatch.context() as wedged:
        wedged.setattr(services, "_WEDGED_SECONDS", 1)
        wedged.setattr(services, "_OWN_WRITE_SECONDS", 1)
        wedged.setattr(Store, "append", lambda *arguments: freed.wait() and append(*arguments))
        try:
            answers = [offer(gateway, text) for text in ("in the write", "behind it")]
        finally:
            freed.set()
    gateway.settle()
    assert answers == [
        (503, {"error": "the journal is stuck; this may yet be stored"}),
        (503, {"error": "the journal is stuck; nothing was stored"}),
    ]
    assert (stored(gateway, "in the write"), stored(gateway, "behind it")) == (1, 0)


def test_a_sources_override_is_stored_with_its_message(start_gateway):
    gateway = start_gateway(sources={"smoke": {"severity": "critical"}})
    gateway.send({"source": "smoke", "text": "alarm", "severity": "low"})
    (stored,) = gateway.views.select_events("SELECT body FROM events WHERE body LIKE '%message.requested%'")
    assert (stored.payload.severity, stored.payload.stated_severity) == ("critical", "low")
