"""Files on their way in, while they are kept, and on their way out to each platform's stand-in."""

import base64
import json
import shutil
import socket
from hashlib import sha256
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import pytest
from apprise.plugins.custom_json import NotifyJSON

from actors.executor import channel
from actors.executor.attaching import Attacher
from config.settings import LiveSettings
from config.state.folder import DataFolder
from platforms.base import Limits
from protocols.files import MAX_FILE_BYTES, File
from stream.files import FileStore
from tests.support.files import png, post_form, put_to_ntfy
from tests.support.harness import eventually, load_settings, observation, request
from tests.support.standins.receiver import Receiver

MIB = 1 << 20
DOOR = {"source": "camera", "text": "Someone is at the door"}


def kept(tmp_path):
    return sorted(path.read_bytes() for path in (tmp_path / "data" / "files").glob("*"))


def texts(chat):
    return "\n".join(message.text for message in chat.messages)


def send(gateway, message, *files, seconds=10):
    status, answer = post_form(gateway, message, *files)
    assert status == 202, answer
    gateway.advance(seconds)
    return answer["flowId"]


def test_a_picture_shows_as_one_and_a_log_as_a_file_with_one_sound(chat, start_listening):
    gateway = start_listening(chat)
    send(gateway, DOOR, ("../../snap.txt", png()), ("caméra.log", b"\xff motion\n"))
    assert chat.attachments == [("snap.png", png(), True), ("caméra.log", b"\xff motion\n", False)]
    assert len(chat.pings) == 1 and "📎 snap.png, caméra.log" in chat.pings[0].text
    assert not chat.refusals and not gateway.audit().problems


def test_a_picture_that_telegram_refuses_as_a_photo_goes_as_a_document(gateway, telegram):
    send(gateway, DOOR, ("strip.png", strip := png(500, 2)))
    assert telegram.attachments == [("strip.png", strip, False)]


def test_a_file_over_a_platforms_limit_is_said_so_in_the_first_ping(open_chat, start_listening):
    send(start_listening(discord := open_chat("discord")), DOOR, ("clip.mp4", bytes(11 * MIB)))
    (message,) = discord.messages
    assert "clip.mp4 did not come: discord takes 10 MiB at most" in message.first_text


@pytest.mark.parametrize(("fault", "said"), [("400", "telegram refused it"), ("500", "did not take it in 10 tries")])
def test_a_refused_file_is_said_so_and_holds_up_no_text(gateway, telegram, fault, said):
    telegram.inject(fault, times=None, method="sendDocument")
    send(gateway, DOOR, ("a.log", b"x"))
    gateway.send({"source": "ci", "text": "Next"})
    assert len(telegram.pings) == 2
    for _ in range(10):
        gateway.clock.advance(1800)
        gateway.advance(5)
    assert "a.log did not come" in telegram.messages[0].text and said in telegram.messages[0].text
    assert not gateway.audit().problems


def test_a_critical_breaks_off_an_upload_which_is_then_made_again(gateway, telegram, monkeypatch):
    monkeypatch.setattr(channel, "_GRACE_SECONDS", 0)
    telegram.inject("hang", method="sendPhoto")
    post_form(gateway, DOOR, ("a.png", png()))
    eventually(lambda: gateway.clock.advance(0.01) or "sendPhoto" in telegram.calls)
    gateway.post({"source": "db", "text": "The database is down", "severity": "critical"})
    eventually(lambda: "The database is down" in texts(telegram))
    gateway.advance(10)
    assert telegram.attachments == [("a.png", png(), True)]


def test_a_storm_with_pictures_is_a_few_uploads(start_gateway, telegram):
    gateway = start_gateway(burst={"free": 0, "hold_s": 10})
    for n in range(30):
        post_form(gateway, DOOR | {"text": f"Motion {n}"}, ("a.png", png(seed=n)))
    gateway.advance(30)
    assert len(telegram.pings) == 1 and "26 more files on hushgate's page" in texts(telegram)
    assert sum(each.is_picture for each in telegram.attachments) == 4


def test_the_line_about_files_keeps_a_gathered_message_within_a_screen(start_gateway, telegram):
    gateway = start_gateway(burst={"free": 0, "hold_s": 10})
    for n, letter in enumerate("ghijklmnopqrstuvwxyz"):
        post_form(gateway, DOOR | {"text": letter * 75}, (letter * 99, png(seed=n)), ("e" * 99, b""))
    gateway.advance(30)
    (ping,) = telegram.pings
    assert "it is empty" in ping.text and len(ping.text) <= 810 and len(ping.text.splitlines()) <= 13


def test_a_file_waits_with_its_message_for_the_digest(start_gateway, telegram):
    gateway = start_gateway(digest={"at": "09:05"})
    send(gateway, DOOR | {"kind": "digest"}, ("a.png", png()))
    assert not telegram.messages
    gateway.advance(320)
    assert ("a.png", png(), True) in telegram.attachments


def test_a_recovery_does_not_bring_the_alerts_picture_again(gateway, telegram):
    send(gateway, observation("door", severity="high"), ("a.png", png()))
    gateway.send(observation("door", "resolved"))
    gateway.advance(400)
    assert len(telegram.attachments) == 1 and not gateway.audit().problems


def test_the_same_words_with_another_picture_are_no_repeat(gateway, telegram):
    for seed in (1, 2):
        send(gateway, DOOR, ("a.png", png(seed=seed)))
    assert len(telegram.attachments) == 2


def test_a_repeated_id_keeps_no_second_copy(gateway, tmp_path):
    flows = {send(gateway, DOOR | {"id": "1"}, ("a.log", content)) for content in (b"first", b"second")}
    assert len(flows) == 1 and kept(tmp_path) == [b"first"]


def test_past_the_size_limit_a_form_is_refused_and_ntfys_text_arrives(gateway, telegram, tmp_path):
    status, answer = post_form(gateway, DOOR, ("small", b"x"), ("big.bin", big := bytes(MAX_FILE_BYTES + 1)))
    assert status == 413 and "big.bin" in answer["error"] and "20 MiB" in answer["error"]
    assert put_to_ntfy(gateway, big, Filename="big.bin", Message="Dumped").status == 200
    gateway.advance(3)
    assert "Dumped" in texts(telegram) and "big.bin did not come: it is over the limit of 20 MiB" in texts(telegram)
    assert kept(tmp_path) == []


def test_an_upload_that_never_finishes_leaves_nothing(gateway, telegram, tmp_path):
    with socket.create_connection(("127.0.0.1", int(gateway.url.rpartition(":")[2]))) as connection:
        head = f"PUT /ntfy/door?f=a HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {gateway.token}\r\nContent-Length: 999"
        connection.sendall(head.encode() + b"\r\n\r\nthe start")
        eventually(lambda: any((tmp_path / "data").glob("files/*")))
    eventually(lambda: not any((tmp_path / "data").glob("files/*")))
    gateway.advance(3)
    assert not telegram.messages


def test_curls_plain_fields_make_the_message_and_a_broken_form_is_refused(gateway, telegram, tmp_path):
    parts = {"name=source": "ci", "name=text": "Failed", "name=labels": '{"a": 1}', 'name=log; filename="a.log"': "x"}
    body = "".join(f"--b\r\nContent-Disposition: form-data; {name}\r\n\r\n{value}\r\n" for name, value in parts.items())

    def post(text):
        headers = {"Content-Type": "multipart/form-data; boundary=b"}
        return request(gateway.url, "POST", "/v1/messages", text.encode(), gateway.token, headers).status

    assert [post(body[:-2]), post("rubbish"), post(body.replace("=text", "=txt") + "--b--\r\n")] == [400] * 3
    assert kept(tmp_path) == [] and post(body + "--b--\r\n") == 202
    gateway.advance(5)
    assert telegram.attachments == [("a.log", b"x", False)]


def test_ntfys_body_is_a_file_if_it_is_not_text_and_a_log_shows_its_end(gateway, telegram):
    log = b"copying\r\n" * 50_000 + b"no space\r\n"
    for body in (png(), log):
        assert put_to_ntfy(gateway, body).status == 200
    gateway.advance(10)
    assert telegram.attachments == [("picture.png", png(), True), ("file", log, False)]
    assert "Sent a picture" in telegram.pings[0].text and "copying\nno space\n" in telegram.pings[1].text


@pytest.mark.parametrize("escaped", [False, True])
def test_apprises_attachments_are_read_from_its_json(gateway, telegram, escaped):
    files = {"a.png": png(700, 700), "b.txt": b"no space"}
    encode = base64.encodebytes if escaped else base64.b64encode
    attachments = [{"base64": encode(content).decode(), "filename": name} for name, content in files.items()]
    body = json.dumps({"attachments": attachments, "message": 'Say "base64": "no"'})
    body = body.replace("/", "\\/") if escaped else body
    assert gateway.request("POST", "/hooks/apprise", body.encode()).status == 200
    gateway.advance(10)
    assert {each.name: each.content for each in telegram.attachments} == files
    assert 'Say "base64": "no"\nno space' in telegram.pings[0].text


def test_the_oldest_delivered_file_makes_room_and_never_an_undelivered_one(start_gateway, telegram, tmp_path):
    gateway = start_gateway(files={"quota_mib": 3}, burst={"free": 10})
    held, first, second, third, large = *(bytes([n]) * MIB for n in range(4)), bytes(2 * MIB + 1)
    send(gateway, DOOR | {"kind": "digest"}, ("held", held))
    for content in (first, second, third):
        send(gateway, DOOR, ("a", content))
    assert kept(tmp_path) == [held, second, third]
    send(gateway, DOOR, ("large", large))
    assert "large did not come: the gateway's room for files is used up" in telegram.messages[-1].text
    assert kept(tmp_path) == [held, second, third]


def test_a_nearly_full_disk_takes_the_text_and_not_the_file(gateway, telegram, tmp_path, monkeypatch):
    real = shutil.disk_usage
    monkeypatch.setattr(shutil, "disk_usage", lambda path: (1 << 40, 0, MIB) if path.name == "files" else real(path))
    send(gateway, DOOR, ("a.png", png()))
    assert "a.png did not come: the gateway's disk is nearly full" in texts(telegram) and kept(tmp_path) == []


def test_a_file_that_is_gone_is_said_so(start_gateway, telegram, tmp_path):
    gateway = start_gateway(burst={"free": 0, "hold_s": 10})
    send(gateway, DOOR, ("a.png", png()), seconds=1)
    shutil.rmtree(tmp_path / "data" / "files")
    gateway.advance(15)
    assert "a.png did not come: the gateway no longer has it" in telegram.pings[0].first_text


def test_a_file_is_pruned_with_its_message(start_gateway, clock, tmp_path):
    send(gateway := start_gateway(retention_days=1), DOOR, ("a.png", png()))
    gateway.stop()
    (tmp_path / "data" / "files" / ".left-by-a-crash").write_bytes(b"half")
    clock.advance(3 * 86400)
    gateway = start_gateway(retention_days=1)
    gateway.advance(10)
    assert kept(tmp_path) == [] and not gateway.audit().problems


def test_only_the_owner_reads_a_file_and_only_as_a_download(start_gateway):
    gateway = start_gateway(sources={"camera": {"token": (token := "the-cameras-own-token")}})
    flow = send(gateway, DOOR, ("a.svg", svg := b'<svg xmlns="http://www.w3.org/2000/svg"><script>1</script></svg>'))
    path = f"v1/files/{sha256(svg).hexdigest()}"
    assert f'href="{path}" download="a.svg"'.encode() in gateway.request("GET", f"/trace?flow={flow}").body
    assert gateway.request("GET", f"/{path}", token=token).status == 401
    with urlopen(Request(f"{gateway.url}/{path}", headers={"Authorization": f"Bearer {gateway.token}"})) as answer:
        names = "Content-Type", "Content-Disposition", "X-Content-Type-Options"
        assert [answer.headers[name] for name in names] == ["application/octet-stream", "attachment", "nosniff"]
        assert answer.read() == svg


@pytest.fixture
def mail(monkeypatch):
    monkeypatch.setattr(NotifyJSON, "request_rate_per_sec", 0)
    with Receiver() as receiver:
        yield receiver


def test_apprise_takes_the_file_with_the_text(mail, start_listening):
    send(start_listening(mail), DOOR, ("a.png", png()))
    assert len(mail.messages) == 1 and mail.attachments == [("a.png", png(), True)]


def test_a_service_that_refuses_the_file_gets_the_text_and_is_told(mail, start_listening):
    mail.inject("500", times=None, containing='"base64"')
    send(start_listening(mail), DOOR, ("a.png", png()))
    (message,) = mail.messages
    assert DOOR["text"] in message["message"] and "did not come" in message["message"]


def test_a_critical_goes_without_its_file_if_that_is_slow(mail, start_listening, monkeypatch):
    monkeypatch.setattr(channel, "_CRITICAL_SECONDS", 0)
    mail.inject("hang", containing='"base64"')
    send(start_listening(mail), DOOR | {"severity": "critical"}, ("a.png", png()))
    (message,) = mail.messages
    assert "a.png did not come: it took too long" in message["message"]


def test_ntfys_app_is_given_a_link_to_the_picture_with_no_second_sound(open_chat, start_listening):
    (app := open_chat("ntfy")).online = False
    send(gateway := start_listening(app), DOOR, ("a.png", png()))
    polled = request(gateway.url, "GET", "/alerts/json?poll=1", token=app.settings["token"]).body
    text, picture = map(json.loads, polled.splitlines())
    assert (text["priority"], picture["priority"], picture["attachment"]["type"]) == (3, 2, "image/png")
    assert request(gateway.url, "GET", urlsplit(picture["attachment"]["url"]).path).body == png()


def test_after_a_takeover_the_message_says_which_host_has_the_file(tmp_path):
    settings = load_settings(tmp_path, stream={"backend": "redis"}, redis={"url": "redis://127.0.0.1:1"})
    attacher = Attacher("telegram", Limits(1), FileStore(DataFolder(tmp_path)), LiveSettings(settings))
    assert attacher.obstacle(File("a.png", 1, "0" * 64, host="attic")) == "it is on the other host, attic"
