"""The week's advice: worked out beside the gateway, offered by the digest, and applied only by a tap."""

from datetime import timedelta
from pathlib import Path

from config.state.folder import DataFolder
from protocols.advice import Advised
from stream.reports.advice import weeks_advice
from tests.support.chats import platforms
from tests.support.fortnight import Fortnight
from tests.support.harness import eventually, load_settings

_PACE_SECONDS = 8


def test_a_tap_on_the_digest_applies_it_across_a_reload_and_a_restart_and_another_undoes_it(
    tmp_path, clock, open_chat, start_listening
):
    phone = open_chat("telegram")
    settings = load_settings(tmp_path, **platforms(phone))
    (folder := DataFolder(Path(settings.data_dir))).create()
    history = Fortnight(clock.now() - timedelta(days=8), days=8)
    for day in range(8):
        history.outage(history.at(day, 1), 3, "CPUThrottling", f"pod{day}")
    history.store_at(folder.store, settings)
    gateway = start_listening(phone)

    def tap(label, **options):
        before = len(phone.toasts)
        phone.taps(digest, label, **options)
        (told,) = phone.wait_for(lambda: phone.toasts[before:])
        gateway.advance(_PACE_SECONDS)
        return told

    def pings_at_once(pod):
        before, labels = len(phone.pings), {"alertname": "CPUThrottling"}
        gateway.send({"source": "monitor", "text": "Throttled", "labels": labels, "evidence": {"anomalyId": pod}})
        gateway.advance(40)
        return len(phone.pings) > before

    eventually(lambda: gateway.views.latest(Advised), 60)
    phone.owner_commands("digest")
    gateway.advance(_PACE_SECONDS)
    digest, name = phone.messages[-1], weeks_advice(gateway.views).advice.proposal.name
    assert "CPUThrottling pinged 16 times in 8 days and mended itself within 3 minutes each time" in digest.text
    assert tap("Apply the advice", stranger=True).startswith("Only the owner")
    assert pings_at_once("a")

    assert tap("Apply the advice") == f"Applied: {name}."
    assert list(digest.buttons) == ["Undo the advice"] and "Advice, now applied" in digest.text
    gateway.gateway.reload(settings)
    assert not pings_at_once("b")
    gateway.stop()
    gateway = start_listening(phone)
    assert not pings_at_once("c")
    flow = gateway.views.incidents([("monitor", "c")])["monitor", "c"].incident.flow_id
    assert name in str(gateway.trace(flow))

    before = len(phone.pings)
    assert tap("Undo the advice") == f"Undone: {name}."
    gateway.advance(40)
    assert len(phone.pings) > before, "what it held is judged again"
    assert list(digest.buttons) == ["Apply the advice"]
    assert gateway.views.value("SELECT count(*) FROM events WHERE flow GLOB 'advice-*'") == 1
    assert gateway.audit().problems == []
