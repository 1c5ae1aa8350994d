"""The page in real Chromium."""

import ssl
import subprocess
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.support.browser import enter, go, link
from tests.support.files import post_form
from tests.support.harness import observation

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>\"'><a href=//evil.test>{{7*7}}"


@pytest.fixture
def gateway(start_gateway):
    return start_gateway(platforms={})


def ask(gateway, text, **fields):
    return gateway.send({"source": "deploy", "kind": "ask", "text": text, **fields})


@contextmanager
def serving(answer, tls=None):
    """Another server on loopback. `answer` takes the handler and returns a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self)
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def test_open_signs_in_with_no_token_in_the_link_and_a_waiting_ask_gets_the_answer(hushgate, page, monkeypatch):
    running, launched = hushgate.start(), hushgate.folder / "launched"
    monkeypatch.setenv("BROWSER", f"sh -c 'echo \"$0\" > {launched}' %s")
    printed = hushgate.ok("open").out
    url = launched.read_text().strip()
    assert url in printed and running.token not in printed

    command = [*hushgate.command, "ask", "Ship it?", "--choice", "yes", "--choice", "no", "--config", hushgate.config]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as asking:
        try:
            page.goto(url)
            page.get_by_role("button", name="no").click(timeout=60_000)
            assert asking.communicate(timeout=60)[0] == "no\n" and asking.returncode == 0
        finally:
            asking.kill()
    assert page.url == f"{running.url}/"

    assert hushgate.ok("open", "--sign-out").out == "signed out 1 browser\n"
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_an_incident_is_snoozed_acknowledged_and_closed_by_keyboard(gateway, page):
    gateway.send(observation("disk", severity="critical", text="97% full"))
    enter(page, gateway)
    expect(page).to_have_title("(1) Inbox · hushgate")

    page.get_by_role("button", name="Snooze").press("Enter")
    expect(page.get_by_text("All quiet")).to_be_visible()
    expect(page.get_by_role("status")).to_contain_text("Snoozed")
    go(page, "Incidents")
    expect(page.get_by_role("article")).to_contain_text("Snoozed until 10:00")
    page.get_by_role("button", name="Ack").press("Enter")
    expect(page.get_by_role("article")).to_contain_text("Acknowledged")
    page.get_by_role("button", name="Close").press("Enter")
    expect(page.get_by_text("Nothing is open")).to_be_visible()
    assert gateway.request("GET", "/v1/incidents").body == [] and gateway.audit().ok


def test_a_second_click_does_not_answer_the_question_that_moves_up(gateway, page):
    flows = [ask(gateway, text, choices=["yes", "no"]) for text in ("Ship it?", "Drop it?")]
    page.clock.install()
    enter(page, gateway)
    button = page.get_by_role("button", name="yes").first.bounding_box()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)

    for _ in range(2):
        page.mouse.click(button["x"] + 10, button["y"] + 10)
        expect(page.get_by_role("article")).to_have_count(1)

    page.clock.resume()
    page.get_by_role("button", name="no").click()
    expect(page.get_by_text("All quiet")).to_be_visible()
    assert [gateway.request("GET", f"/v1/flows/{flow}/answer").body["answer"] for flow in flows] == ["yes", "no"]


def test_it_stays_live_without_losing_what_is_being_typed(gateway, page):
    flow = ask(gateway, "Which region?")
    enter(page, gateway)
    field = page.get_by_role("textbox", name="Your answer")
    field.press_sequentially("eu-")

    gateway.send(observation("disk", severity="critical"))
    expect(page.get_by_role("button", name="Ack")).to_be_visible()
    expect(field).to_be_focused()
    page.keyboard.type("west")
    go(page, "System")
    page.go_back()
    expect(field).to_have_value("eu-west")

    field.press("Control+Enter")
    expect(field).to_be_hidden()
    assert gateway.request("GET", f"/v1/flows/{flow}/answer").body["answer"] == "eu-west"


def test_words_outlast_a_question_that_ends_and_a_gateway_that_goes_away(gateway, page):
    flow = ask(gateway, "Which region?")
    enter(page, gateway)
    field = page.get_by_role("textbox", name="Your answer")
    field.fill("a long and careful answer")
    gateway.request("DELETE", f"/v1/flows/{flow}")
    expect(page.get_by_text("All quiet")).to_be_visible()

    page.get_by_role("button", name="Answer").click()
    expect(page.get_by_role("status")).to_contain_text("Too late")
    gateway.stop()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(field).to_have_value("a long and careful answer")


def test_history_is_searched_and_each_trace_gives_the_reason(gateway, page):
    gateway.send({"source": "ci", "text": "the build failed"})
    gateway.send({"source": "cron", "text": "the backup finished", "severity": "info"})
    enter(page, gateway)
    go(page, "History")
    page.get_by_role("searchbox").fill("backup")
    page.keyboard.press("Enter")
    expect(page.get_by_role("main").get_by_role("listitem")).to_have_count(1)
    expect(page.get_by_role("searchbox")).to_be_focused()

    page.get_by_role("link", name="the backup finished").click()
    expect(page.get_by_role("list", name="Step by step")).to_contain_text("it waits for the digest; until 5 Jan, 07:30")
    page.reload()
    expect(page.locator("#verdict")).to_contain_text("Not told yet")


def test_hostile_text_stays_text_on_every_screen_and_fits_a_phone(gateway, page):
    long = "w" * 250
    everywhere = {"source": HOSTILE, "title": HOSTILE, "text": f"{HOSTILE}\u202e{long}"}
    gateway.send({**observation(HOSTILE + "\x07"), **everywhere, "url": "javascript:alert(3)"})
    gateway.send({**everywhere, "source": long, "url": 'https://example.com/"onclick="alert(4)'})
    flow = gateway.send({**everywhere, "kind": "ask", "choices": [HOSTILE, long], "url": " data:text/html,x"})
    fetched = []
    page.on("request", lambda sent: fetched.append(sent.url))
    enter(page, gateway)

    def assert_only_text():
        expect(page.get_by_role("main")).to_contain_text(HOSTILE[:40])
        assert page.locator("main :is(img, script, [onclick], [onerror])").count() == 0
        hosts = page.locator("a").evaluate_all("links => links.map(a => a.origin)")
        assert set(hosts) <= {gateway.url, "https://example.com"} and "\u202e" not in page.content()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

    for name in ("Inbox", "Incidents", "Activity", "History"):
        go(page, name)
        assert_only_text()
    page.locator("main li a").first.click()
    expect(page.get_by_text("Step by step")).to_be_visible()
    assert_only_text()

    go(page, "Inbox")
    page.get_by_role("button", name="Close").click()
    page.get_by_role("button", name=HOSTILE).click()
    expect(page.get_by_text("All quiet")).to_be_visible()
    assert gateway.request("GET", f"/v1/flows/{flow}/answer").body["answer"] == HOSTILE
    assert all(url.startswith(gateway.url) for url in fetched)


def test_a_page_on_another_port_is_sent_nothing_and_can_neither_read_nor_tap_nor_frame(gateway, page):
    gateway.send(observation("disk", text="a private matter"))
    enter(page, gateway)
    session, heard = page.evaluate("Object.values(localStorage)[0]"), []

    def neighbour(handler):
        heard.append(str(handler.headers))
        return 200, [("Content-Type", "text/html")], f"<iframe src='{gateway.url}/'></iframe>".encode()

    with serving(neighbour) as port:
        other = page.context.new_page()
        other.goto(f"http://127.0.0.1:{port}/")
        attempts = """async ([url, session]) => {
            const body = JSON.stringify({subject: ["monitor", "disk"], said: "close"});
            const tries = [
                fetch(url + "/", {credentials: "include"}),
                fetch(url + "/tap", {method: "POST", body, credentials: "include", mode: "no-cors"}),
                fetch(url + "/tap", {method: "POST", body, headers: {"X-Hushgate-Session": session}}),
            ];
            return [localStorage.length, ...(await Promise.allSettled(tries)).map(each => each.status)];
        }"""
        assert other.evaluate(attempts, [gateway.url, session]) == [0, "rejected", "rejected", "rejected"]
        assert "hushgate" not in other.frames[1].title() and other.frames[1].locator("#screen").count() == 0
        other.close()

    assert heard and session not in str(heard) and page.context.cookies() == []
    assert len(gateway.request("GET", "/v1/incidents").body) == 1


def test_another_name_for_the_same_address_is_not_signed_in(gateway, page):
    gateway.send(observation("disk", text="a private matter"))
    enter(page, gateway)

    page.goto(gateway.url.replace("127.0.0.1", "localhost"))

    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert "private" not in page.content()


def test_a_phone_signs_in_with_a_typed_code_behind_an_https_proxy_with_a_prefix(gateway, page, needs, tmp_path):
    pem = tmp_path / "proxy.pem"
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost"
    subprocess.run([needs("openssl"), *make.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)

    def proxy(handler):
        if not handler.path.startswith("/hush/"):
            return 404, [], b""
        body = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        with closing(HTTPConnection(gateway.url.removeprefix("http://"))) as upstream:
            upstream.request(handler.command, handler.path.removeprefix("/hush"), body, dict(handler.headers))
            answer = upstream.getresponse()
            return answer.status, answer.getheaders(), answer.read()

    flow = ask(gateway, "Ship it?", choices=["yes", "no"])
    with serving(proxy, tls) as port:
        page.goto(f"https://127.0.0.1:{port}/hush/")
        page.get_by_label("Code").fill("not-the-code")
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_contain_text("wrong, used or too old")
        page.get_by_label("Code").fill(link(gateway).partition("#")[2].upper())
        page.keyboard.press("Enter")
        page.get_by_role("button", name="yes").click()
        expect(page.get_by_text("All quiet")).to_be_visible()
        go(page, "System")
        expect(page.get_by_role("list", name="Actors")).to_contain_text("journal")
        page.close()
    assert gateway.request("GET", f"/v1/flows/{flow}/answer").body == {"answer": "yes", "via": "tap"}


def test_the_policy_would_stop_a_script_that_got_in(gateway, browser):
    with browser.new_context() as context:
        page = context.new_page()
        enter(page, gateway)
        stopped = """() => new Promise(resolve => {
            document.addEventListener("securitypolicyviolation", event => resolve(event.violatedDirective));
            document.body.append(Object.assign(document.createElement("script"), {textContent: "window.ran = 1"}));
        })"""
        assert page.evaluate(stopped).startswith("script-src") and page.evaluate("window.ran") is None


def test_a_file_is_saved_from_its_trace_and_never_run(page, gateway):
    flow = post_form(gateway, {"source": "ci", "text": "A report"}, ("report.html", HOSTILE.encode())).body["flowId"]
    enter(page, gateway)
    page.goto(f"{gateway.url}/trace?flow={flow}")
    with page.expect_download() as saving:
        page.get_by_role("link", name="Save report.html").click()
    assert (saving.value.suggested_filename, saving.value.path().read_text()) == ("report.html", HOSTILE)
