"""What is particular to sending on Slack."""

from contextlib import ExitStack, closing

import pytest

from platforms.base import REPEAT_MARK, Doubt, Envelope, PlatformError
from platforms.slack import platform as adapter_module
from platforms.slack.platform import Slack
from protocols.deliveries import Button, Part
from tests.support.harness import load_settings
from tests.support.standins.slack import FakeSlack
from tests.support.standins.slack_content import show

KEY, OTHER_KEY = "0123456789abcdef", "fedcba9876543210"
LIMIT = Slack.limits.text
HOSTILE = "<!channel> <@U0OWNER> @here *bold* _it_ `code` :fire: &amp; <https://example.com|click>\n> quoted"


@pytest.fixture
def slack(clock):
    with FakeSlack(clock.monotonic, lambda: clock.now().timestamp(), rate=None) as server:
        yield server


@pytest.fixture
def open_adapter(slack, tmp_path):
    with ExitStack() as stack:

        def open_(**changes):
            settings = load_settings(tmp_path, platforms={"slack": slack.settings | changes})
            return stack.enter_context(closing(Slack(settings.platforms.slack)))

        yield open_


@pytest.fixture
def adapter(open_adapter):
    return open_adapter()


@pytest.fixture
def again(clock):
    since = clock.now()
    return lambda seconds_ago=1, **more: Envelope(KEY, doubt=Doubt(since, seconds_ago), **more)


def failure(call, *arguments):
    with pytest.raises(PlatformError) as caught:
        call(*arguments)
    return caught.value


@pytest.mark.parametrize(
    ("text", "bold"),
    [
        (HOSTILE, 0),
        (HOSTILE, HOSTILE.index("\n")),
        (HOSTILE, 4),
        ("only a heading", 14),
        ("h" * 151 + "\nbody", 151),
        ("&" * 31 + "\nbody", 31),
        ("&" * LIMIT, 0),
        ("x" + "<&>\n" * (LIMIT // 4 - 1), 0),
        ("😀" * (LIMIT // 2), 0),
        ("x" + "😀&" * (LIMIT // 3 - 1), 0),
    ],
    ids=lambda value: str(value)[:12],
)
def test_any_text_within_the_limit_arrives_whole_and_inert_and_so_does_an_edit(slack, adapter, text, bold):
    adapter.send(Part(text, bold), Envelope(KEY))
    adapter.edit(adapter.send(Part("before"), Envelope(OTHER_KEY)), Part(text, bold))
    assert [(message.text, message.inert) for message in slack.messages] == [(text, True)] * 2


@pytest.mark.parametrize(
    "form",
    [
        {"text": "*bold*"},
        {"text": "<!channel>", "mrkdwn": False},
        {"text": "@here", "link_names": True},
        {"blocks": [{"type": "section", "text": {"type": "mrkdwn", "text": "@here"}}]},
        {"blocks": [{"type": "section", "text": {"type": "plain_text", "text": ":fire:"}}]},
    ],
)
def test_the_stand_in_notices_text_that_slack_would_render(form):
    assert not show(form, previews=False).inert


def test_a_short_heading_is_a_header(slack, adapter):
    ts = adapter.send(Part("Disk full\non db1", 9), Envelope(KEY))
    assert [block["type"] for block in slack.api.history[ts]["blocks"]] == ["header", "rich_text"]


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("Down\nSee https://example.com/a_b?c=1&d=2#e.", ["https://example.com/a_b?c=1&d=2#e"]),
        (
            "At http://[::1]:9090/graph\n(https://example.com/ü), http:// x",
            ["http://[::1]:9090/graph", "https://example.com/ü"],
        ),
        (f"Mail\n{HOSTILE}", ["https://example.com"]),
        ("Many\n" + "http://a " * 220, ["http://a"] * 50),
    ],
    ids=["sentence", "heading", "labelled", "many"],
)
def test_links_can_be_tapped_and_show_where_they_lead(slack, adapter, text, links):
    ts = adapter.send(Part(text, text.index("\n")), Envelope(KEY))
    shown = show(slack.api.history[ts], previews=False)
    assert (shown.links, shown.text, shown.inert) == (links, text, True)


def test_the_most_and_longest_buttons_fit_and_an_edit_removes_them(slack, adapter):
    buttons = tuple(Button(f"{number:02}" + "&" * (68 if number else 1), f"data-{number}") for number in range(25))
    ts = adapter.send(Part("Which?", buttons=buttons), Envelope(KEY))
    assert slack.messages[0].buttons == [button.label for button in buttons]
    adapter.edit(ts, Part("Answered"))
    assert slack.messages[0].buttons == []


def test_a_later_ping_replies_in_the_thread_and_is_broadcast(slack, adapter):
    first = adapter.send(Part("open"), Envelope(OTHER_KEY))
    adapter.send(Part("resolved"), Envelope(KEY, reply_to=first))
    assert [(message.reply_to, message.broadcast) for message in slack.messages] == [(None, False), (first, True)]


def test_a_reply_that_the_thread_refuses_goes_by_itself(slack, adapter):
    first = adapter.send(Part("open"), Envelope(OTHER_KEY))
    slack.refuse("chat.postMessage", "cannot_reply_to_message")
    adapter.send(Part("resolved"), Envelope(KEY, reply_to=first))
    assert (slack.messages[1].text, slack.messages[1].reply_to) == ("resolved", None)


@pytest.mark.parametrize("keeps_metadata", [True, False])
def test_a_post_whose_answer_was_lost_is_found_and_not_repeated(slack, adapter, again, keeps_metadata):
    slack.api.keeps_metadata = keeps_metadata
    slack.inject("accept-then-drop")
    assert failure(adapter.send, Part("once"), Envelope(KEY)).fault == "unknown"
    assert adapter.send(Part("once"), again()) == slack.messages[0].id
    assert (slack.calls.count("chat.postMessage"), slack.messages[0].edits) == (1, 0)


def test_the_earlier_attempt_is_found_pages_back_and_brought_up_to_date(slack, adapter, again):
    ts = adapter.send(Part("open"), Envelope(KEY))
    for number in range(210):
        slack.owner_says(str(number))
    assert adapter.send(Part("resolved"), again()) == ts
    assert [message.text for message in slack.messages] == ["resolved"]


def test_the_earlier_attempt_is_looked_for_in_the_thread_too(slack, adapter, again):
    first = adapter.send(Part("open"), Envelope(OTHER_KEY))
    ts = adapter.send(Part("resolved"), Envelope(KEY, reply_to=first))
    del slack.api.history[ts]["subtype"]  # The owner removed it from the main view.
    assert (adapter.send(Part("resolved"), again(reply_to=first)), len(slack.messages)) == (ts, 2)


def test_a_post_that_never_arrived_is_sent_unmarked_even_if_its_thread_is_gone(slack, adapter, again):
    slack.delete(first := adapter.send(Part("open"), Envelope(OTHER_KEY)))
    adapter.send(Part("resolved"), again(reply_to=first))
    assert [message.text for message in slack.messages] == ["resolved"]


def test_nothing_is_resent_while_the_history_is_failing(slack, adapter, again):
    slack.inject("500", method="conversations.history")
    assert (failure(adapter.send, Part("once"), again()).fault, slack.messages) == ("unknown", [])


def test_an_app_that_may_not_read_the_history_marks_the_repeat(slack, adapter, again):
    slack.refuse("conversations.history", "missing_scope")
    adapter.send(Part("once"), again())
    assert slack.messages[0].text == f"once\n{REPEAT_MARK}"


def test_a_file_arrives_whole_and_an_edit_of_it_changes_nothing(slack, adapter):
    ts = adapter.send(Part("é😀\n" * 50_000, file=True), Envelope(KEY))
    adapter.edit(ts, Part("newer", file=True))
    assert [(each.id, each.document, each.edits) for each in slack.messages] == [(ts, "é😀\n" * 50_000, 0)]


def test_a_file_whose_answer_was_lost_is_found_by_its_name(slack, adapter, again):
    slack.inject("accept-then-drop")
    assert failure(adapter.send, Part("list", file=True), Envelope(KEY)).fault == "unknown"
    assert [adapter.send(Part("list", file=True), again())] == [message.id for message in slack.messages]


@pytest.mark.parametrize(("seconds_ago", "document"), [(1, f"list\n{REPEAT_MARK}"), (600, "list")])
def test_a_missing_file_is_marked_only_while_slack_may_still_be_scanning_it(
    slack, adapter, again, seconds_ago, document
):
    adapter.send(Part("list", file=True), again(seconds_ago))
    assert slack.messages[0].document == document


def test_a_file_whose_message_is_slow_to_appear_is_still_confirmed(slack, adapter, monkeypatch):
    monkeypatch.setattr(adapter_module, "_SHARE_WAITS", (0, 0))
    slack.api.shares_at_once = False
    assert (adapter.send(Part("list", file=True), Envelope(KEY)), len(slack.messages)) == ("F00000001", 1)


@pytest.mark.parametrize(
    ("injected", "fault"),
    [
        *[(name, "unknown") for name in ("500", "502-html", "502-binary", "drop")],
        *[("429", "throttled"), ("403", "blocked"), ("400", "rejected")],
    ],
)
def test_each_failure_is_classed_and_the_sdk_does_not_retry(slack, adapter, injected, fault):
    slack.inject(injected)
    error = failure(adapter.send, Part("text"), Envelope(KEY))
    assert (error.fault, error.retry_after) == (fault, 7 if injected == "429" else 0)
    assert slack.calls.count("chat.postMessage") == 1


@pytest.mark.parametrize(("setting", "value"), [("bot_token", "xoxb-wrong"), ("owner_id", "U0NOBODY")])
def test_a_wrong_setting_is_named(open_adapter, setting, value):
    error = failure(open_adapter(**{setting: value}).connect)
    assert (error.fault, setting in str(error), value in str(error)) == ("blocked", True, False)


def test_an_error_that_echoes_the_token_hides_it(slack, adapter):
    slack.refuse("chat.postMessage", f"bad {slack.token}")
    assert str(failure(adapter.send, Part("text"), Envelope(KEY))) == "bad (hidden)"


def test_an_edit_of_a_deleted_message_is_rejected(slack, adapter):
    slack.delete(ts := adapter.send(Part("text"), Envelope(KEY)))
    assert failure(adapter.edit, ts, Part("newer")).fault == "rejected"


def test_a_proxy_in_the_environment_is_ignored(slack, open_adapter, monkeypatch):
    with FakeSlack() as proxy:
        proxy.go_down()
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        open_adapter().send(Part("list", file=True), Envelope(KEY))
    assert slack.messages[0].document == "list"
