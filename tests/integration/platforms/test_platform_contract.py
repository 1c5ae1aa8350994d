"""What every platform with buttons promises, chat or phone, through the production wiring."""

import pytest

from tests.support.chats import PHONES
from tests.support.harness import observation
from tests.support.reading import read

ASK = {"source": "ci", "text": "Deploy?", "kind": "ask", "choices": ["yes", "no"]}
HOSTILE = "@everyone @here <!channel> <@U0OWNER> <@1001> /mute *a* _b_ `c` [d](https://example.com) :fire: &amp;\n> e"


def say(text, source="ci", **fields):
    return {"source": source, "text": text, **fields}


def unspaced(*texts):
    """Platforms trim the ends of a part."""
    return "".join("".join(texts).split())


def assert_all_is_delivered(gateway):
    report = gateway.audit()
    assert (report.problems, report.pending) == ([], 0)
    assert [node.last_error for node in gateway.gateway.root.walk() if node.last_error] == []


@pytest.fixture
def gateway(device, start_listening):
    return start_listening(device, burst={"free": 100})


def test_any_text_arrives_whole_and_inert_and_none_is_refused(device, gateway):
    texts = ["free < 10% & falling", HOSTILE, "😀" * 1500, "!" * 3400, "*" * 3400, "&" * 3400, "@a " * 1000]
    for text in [*texts, "x" * 4089 + "<b>a</b>", "!" * 4096, "\n".join(f"line {n} 😀" for n in range(15_000))]:
        start = len(device.messages)
        gateway.send(say(text, source := f"s{start}"))
        gateway.advance(6)
        parts = device.messages[start:]
        assert unspaced(source, text) == unspaced(parts[-1].document or "".join(part.text for part in parts))
        assert all(part.inert for part in parts) and len(parts) <= 4
        assert device.name == "slack" or [part.silent for part in parts] == [False] + [True] * (len(parts) - 1)
    assert device.refusals == []
    assert_all_is_delivered(gateway)


def test_sixty_gathered_alerts_keep_every_name_and_link(device, start_listening):
    gateway = start_listening(device, burst={"free": 0, "hold_s": 1})
    links = {f"<b>host-{n}</b>": f"https://example.com/{n}/?a=1&b=<2>" for n in range(60)}
    gateway.send([{**observation(name, text="down " * 30), "url": url} for name, url in links.items()])
    gateway.advance(10)
    summary, file = device.messages
    assert all(name in file.document and url in file.document for name, url in links.items())
    buttons = ["Ack", "Snooze 1 h", "Close"] + ["Silence…"] * (device.name in ("telegram", "slack", "discord"))
    assert (summary.inert, summary.buttons, device.refusals) == (True, buttons, [])


def test_a_choice_of_a_hundred_characters_gets_a_button_and_comes_home_whole(device, gateway):
    choices = [f"{n} " + "é" * 98 for n in range(2)]
    flow = gateway.send(say("Which?", "s" * 100, kind="ask", choices=choices))
    device.taps(ask := device.messages[-1], ask.buttons[1])
    gateway.settle()
    assert gateway.request("GET", f"/v1/flows/{flow}/answer").body["answer"] == choices[1]


def test_an_incident_is_kept_up_to_date_and_its_resolution_replies_to_it_after_a_restart(device, start_listening):
    gateway = start_listening(device)
    gateway.send(observation("disk", text=HOSTILE))
    gateway.send(observation("cpu"))
    gateway.stop()
    gateway = start_listening(device)
    gateway.send(observation("disk", "resolved"))
    gateway.advance(10)
    disk, cpu, resolution = device.messages
    assert "disk — resolved" in read(disk.text) and HOSTILE in disk.text and disk.inert
    assert (disk.buttons, cpu.edits, resolution.reply_to) == ([], 0, None if device.name in PHONES else disk.id)


def test_a_tap_gets_home_after_a_restart_and_a_second_is_told_that_it_changed_nothing(device, gateway, start_listening):
    flow = gateway.send(ASK)
    gateway.stop()
    gateway = start_listening(device)
    (ask,) = device.messages
    for number, label in enumerate(["yes", "no"], 1):
        device.taps(ask, label)
        device.wait_for(lambda: len(device.toasts) == number)  # noqa: B023
    gateway.advance(5)
    assert gateway.request("GET", f"/v1/flows/{flow}/answer").body == {"answer": "yes", "via": "tap"}
    assert ["nothing changed" in toast.lower() for toast in device.toasts] == [False, True]
    assert (device.messages, ask.buttons, "Answered: yes" in ask.text) == ([ask], [], True)
    assert_all_is_delivered(gateway)


def test_the_first_button_of_an_incident_acknowledges_it(device, gateway):
    gateway.send(observation("disk", severity="critical"))
    device.taps(device.messages[0], "Ack")
    device.wait_for(lambda: device.toasts)
    gateway.advance(5)
    assert [each.incident.acknowledged for each in gateway.views.incidents([("monitor", "disk")]).values()] == [True]


def test_progress_is_one_message_that_is_edited(device, gateway):
    for percent in (10, 50, 90):
        gateway.send(say(f"{percent}%", kind="progress"))
        gateway.advance(10)
    assert [message.text.endswith("90%") for message in device.messages] == [True]


def test_each_message_arrives_once_and_in_order_across_restarts(device, gateway, start_listening):
    for number in range(3):
        gateway.send(say(str(number), f"source-{number}"))
        gateway.stop()
        gateway = start_listening(device)
    gateway.advance(5)
    assert [message.text for message in device.messages] == [f"source-{n}\n{n}" for n in range(3)]
    assert_all_is_delivered(gateway)
