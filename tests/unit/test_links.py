"""What counts as a link that the model has added."""

import pytest

from policy.model.links import adds_a_link

ORIGINAL = "See (https://ci.example/run/7), https://notevil.example or https://wiki.example/A_(b) for app.log."


@pytest.mark.parametrize(
    "link",
    [
        "https://evil.example",
        "HTTP://EVIL.EXAMPLE",
        "evil.example/login",
        "[the run](evil.example)",
        '<a href="https://evil.example">run</a>',
        "https://ci.example/run/7?next=evil",
        "https://ci.example/run/7(leaked-words)",
        "https://ci.example/run/7'leaked-words",
        "https://ci.example/run",
        "https://ci.example@evil.example",
        "https://not\N{ZERO WIDTH SPACE}evil.example",
        "evil\N{ZERO WIDTH SPACE}.example",
        "evil\N{IDEOGRAPHIC FULL STOP}example",
        "evil\N{FULLWIDTH FULL STOP}example",
        "evil\N{COMBINING LONG STROKE OVERLAY}.example",
        "i\N{HEAVY BLACK HEART}.example",
        "उदाहरण.भारत",
        "192.0.2.7",
        "me@evil.example",
        "tg://resolve?domain=evil",
        "TEL:+15550100",
    ],
)
def test_a_link_is_found_in_any_spelling(link):
    assert adds_a_link(f"Fix it at {link} now", [ORIGINAL])


@pytest.mark.parametrize(
    "words",
    [
        "It failed: https://ci.example/run/7.",
        "It failed (https://ci.example/run/7), see `app.log`",
        "ci.example is slow, e.g. 3.5 s... since v1.2",
        "Read https://wiki.example/A_(b)",
    ],
)
def test_words_may_keep_the_links_that_they_were_given(words):
    assert not adds_a_link(words, [ORIGINAL])
