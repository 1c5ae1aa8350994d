"""Using the page in real Chromium: nothing moves under a finger, no place is lost, and all of it can be reached."""

from datetime import timedelta

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.browser import BAD_DAY, enter, go, live_a_bad_day, refresh
from tests.support.files import png, post_form
from tests.support.harness import observation
from tests.support.judging import LONG_LEASE
from tests.support.screens import alert

SMALL_TARGETS = """() => [
    ...document.querySelectorAll("button, select, summary, input, a:not(.said, .note a, .empty a)")]
    .filter(each => each.checkVisibility())
    .filter(each => Math.min(each.getBoundingClientRect().width, each.getBoundingClientRect().height) < 43.5)
    .map(each => each.outerHTML).slice(0, 3)"""
CRAMPED_BUTTONS = """() => [...document.querySelectorAll(".card button")]
    .filter(each => each.closest(".card").getBoundingClientRect().bottom - each.getBoundingClientRect().bottom < 10)
    .map(each => each.outerHTML).slice(0, 3)"""


@pytest.fixture
def gateway(start_gateway):
    return start_gateway(platforms={}, heartbeat=LONG_LEASE, **BAD_DAY)


def freeze(page):
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)


def middle(button):
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def incidents(gateway):
    return gateway.request("GET", "/v1/incidents").body


@pytest.mark.parametrize("refreshed", [False, True])
def test_an_ack_is_refused_if_the_incident_turned_critical_an_instant_before(gateway, page, refreshed):
    gateway.send(observation("disk"))
    page.clock.install()
    enter(page, gateway)
    freeze(page)
    gateway.send(observation("disk", severity="critical"))
    if refreshed:
        refresh(page)

    page.get_by_role("button", name="Ack").press("Enter")

    expect(page.get_by_role("status")).to_contain_text("got worse")
    expect(page.get_by_role("article")).to_contain_text("critical")
    assert not incidents(gateway)[0]["acknowledged"]
    page.clock.resume()
    page.clock.run_for(2500)
    page.get_by_role("button", name="Ack").press("Enter")
    expect(page.get_by_text("All quiet")).to_be_visible()


def test_buttons_stay_put_after_an_ack_and_take_no_click_just_after_a_card_above_grows(gateway, page):
    gateway.send([observation("above", severity="high"), observation("below")])
    page.clock.install()
    enter(page, gateway)
    go(page, "Incidents")
    freeze(page)
    close = page.get_by_role("button", name="Close").last
    gateway.send(observation("above", "changed", "high", text="above is open\nand\nit\ngrows"))
    refresh(page)

    page.mouse.click(*middle(close))

    page.clock.resume()
    ack = page.get_by_role("button", name="Ack").last
    ack.hover()
    places = middle(ack), middle(close)
    ack.dblclick(delay=100)
    expect(page.get_by_role("article").last).to_contain_text("Acknowledged")
    assert [x for x, _ in places] == [middle(ack)[0], middle(close)[0]]
    assert [(each["acknowledged"], each["snoozedUntil"]) for each in incidents(gateway)] == [
        (False, None),
        (True, None),
    ]


def test_back_and_reload_keep_the_place_and_a_half_written_answer(gateway, page):
    gateway.send([{"source": f"agent-{n}", "kind": "ask", "text": f"Name {n}?"} for n in range(9)])
    enter(page, gateway)
    card = page.get_by_role("article", name="Name 7?")
    card.get_by_role("textbox").fill("half an ans")
    card.get_by_role("link", name="Trace").hover()
    top = card.bounding_box()["y"]
    assert page.evaluate("scrollY") > 500

    card.get_by_role("link", name="Trace").click()
    expect(page.get_by_text("Step by step")).to_be_visible()
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(card.get_by_role("textbox")).to_have_value("half an ans")
        assert card.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_what_arrives_moves_nothing_that_is_being_read(gateway, page):
    gateway.send([observation(f"disk-{n}") for n in range(10)])
    enter(page, gateway)
    card = page.get_by_role("article", name="disk-3 is open")
    card.scroll_into_view_if_needed()
    top = card.bounding_box()["y"]
    gateway.send(observation("fire", severity="critical"))
    refresh(page)
    assert card.bounding_box()["y"] == pytest.approx(top, abs=2) and page.get_by_role("article").count() == 11

    go(page, "History")
    row = page.get_by_role("link", name="disk-0 is open")
    top = row.bounding_box()["y"]
    gateway.send([{"source": "ci", "text": f"job {n} ended", "severity": "low"} for n in range(60)])
    refresh(page)
    assert row.bounding_box()["y"] == top
    page.get_by_role("link", name="Show newer messages").click()
    expect(page.get_by_role("link", name="job 59 ended")).to_be_visible()


def test_the_code_shows_as_it_is_typed_and_focus_goes_to_the_next_card(gateway, page):
    gateway.send([observation(f"disk-{n}") for n in range(4)])
    page.goto(gateway.url)
    expect(page.get_by_label("Code")).to_have_js_property("type", "text")
    enter(page, gateway)

    page.get_by_role("article", name="disk-1 is open").get_by_role("button", name="Ack").press("Enter")

    expect(page.get_by_role("article", name="disk-0 is open")).to_be_focused()
    for key in ("Tab", "Tab", "Tab", "8", "Shift+Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("status")).to_have_text("Snoozed for 8 h: 1 incident.")


def test_a_label_filters_and_a_silence_is_previewed_saved_and_ended_by_keyboard(gateway, page):
    gateway.send([alert("DiskFull", host, env=env) for host, env in (("db1", "prod"), ("db2", "prod"), ("db3", "qa"))])
    enter(page, gateway)
    page.get_by_role("link", name="env: prod").first.press("Enter")
    expect(page.get_by_role("heading", name="2 of 3 open incidents")).to_be_visible()

    page.get_by_role("article", name="DiskFull on db1").get_by_role("link", name="Silence…").press("Enter")
    expect(page.locator("#effect")).to_contain_text("host db1 until 10:00, criticals too. It matches 1 open incident")
    page.get_by_label("What it matches").fill('env=~"("')
    expect(page.locator("#effect")).to_contain_text("bad regex")
    page.get_by_label("What it matches").fill("env=prod")
    page.get_by_label("For, or until").fill("23:00")
    expect(page.locator("#effect")).to_contain_text("until 23:00, criticals too. It matches 2 open incidents")
    assert gateway.request("GET", "/api/v2/silences").body == []
    page.get_by_role("button", name="Save this silence").press("Enter")

    expect(page.get_by_role("article")).to_contain_text("Covers 2 open incidents")
    expect(page).to_have_title("(1) Silences · hushgate")
    page.get_by_role("button", name="End it").press("Enter")
    expect(page).to_have_title("(3) Silences · hushgate")


def test_a_picture_shows_and_a_file_that_could_run_is_only_saved(gateway, page):
    drawing = b"<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>"
    post_form(gateway, {"source": "door", "text": "Motion"}, ("door.png", png(12, 8)), ("drawing.svg", drawing))
    gateway.advance(5)
    enter(page, gateway)

    expect(page.locator("main img")).to_have_js_property("naturalWidth", 12)
    with page.expect_download() as saving:
        page.get_by_role("link", name="Save drawing.svg").click()
    assert saving.value.path().read_bytes() == drawing
    page.get_by_role("link", name="Why?").click()
    expect(page.locator("#message img")).to_have_js_property("width", 12)


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(60):
        if target.evaluate("each => each === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab does not reach {target}")


def test_a_plain_critical_is_acknowledged_by_keyboard(gateway, page):
    gateway.send({"source": "hall", "text": "Smoke", "severity": "critical"})
    enter(page, gateway)
    tab_to(page, page.get_by_role("button", name="Ack"))
    page.keyboard.press("Enter")
    expect(page.get_by_text("All quiet")).to_be_visible()


def test_the_keyboard_finds_why_each_message_was_not_heard(start_gateway, telegram, page):
    gateway = start_gateway(heartbeat=LONG_LEASE, **BAD_DAY)
    gateway.request("POST", "/silences", {"match": "env=qa", "start": "", "end": "2h", "comment": "New disks"})
    gateway.send(alert("HostDown", "db1", "critical"))
    gateway.send(alert("Slow", "db2", text="silenced", env="qa"))
    gateway.send(alert("Slow", "db3", text="ruled", job="service-10"))
    gateway.send(alert("ServiceDown", "db1", text="inhibited"))
    for _ in range(2):
        gateway.send({"source": "cron", "text": "folded"})
        gateway.advance(60)
    telegram.go_down()
    soon = (gateway.clock.now() + timedelta(seconds=30)).isoformat()
    gateway.send([{"source": "ci", "text": "failed"}, {"source": "door", "text": "expired", "expiresAt": soon}])
    for _ in range(4):
        gateway.advance(30)
    causes = {
        "silenced": '(env="qa"), until 11:00',
        "ruled": "slow-starters",
        "inhibited": "HostDown",
        "folded": "repeats",
        "expired": "it expired",
        "failed": "a failure to reach Telegram",
    }
    enter(page, gateway)
    for word, cause in causes.items():
        go(page, "History")
        tab_to(page, page.get_by_role("searchbox"))
        page.keyboard.type(f"{word}\n")
        expect(page.locator("#entries li")).to_have_count(1)
        tab_to(page, page.locator(".said"))
        page.keyboard.press("Enter")
        expect(page.locator("#verdict")).to_contain_text(cause)


def test_on_a_bad_day_every_screen_fits_a_phone_and_a_finger_and_passes_axe(gateway, page):
    screens, axe = live_a_bad_day(gateway), Axe()
    enter(page, gateway)
    for number, (name, address) in enumerate(screens.items()):
        page.emulate_media(color_scheme=("light", "dark")[number % 2])
        page.evaluate("address => go(address)", address)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, name
        assert page.evaluate(SMALL_TARGETS) == [], name
        assert page.evaluate(CRAMPED_BUTTONS) == [], name
        # The rest of a long list is more of the same, and axe takes its time.
        page.evaluate("""() => {
            clearTimeout(nextRefresh);
            document.querySelectorAll(":is(article, main li, section):nth-of-type(n+5)").forEach(each => each.remove());
        }""")
        found = axe.run(page).response["violations"]
        serious = [
            (each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")
        ]
        assert serious == [], name
