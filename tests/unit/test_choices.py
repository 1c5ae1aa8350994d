"""What a typed reply to a question with choices settles."""

import random

import pytest

from policy.router.choices import read_choice

YES_NO = ("yes", "no")


@pytest.mark.parametrize(
    "typed", ["y", "Y", "Yes.", "YES!!", " yep ", "Yeah", "yes, please", "👍", "👍🏽", "👍\ufe0f👍"]
)
def test_a_yes_that_stands_alone(typed):
    assert read_choice(YES_NO, typed) == ("yes", None)


@pytest.mark.parametrize("typed", ["n", "N.", "No!", "nope", "nah", "no thanks", "No, thanks.", "👎🏿", "no,"])
def test_a_no_that_stands_alone(typed):
    assert read_choice(YES_NO, typed) == ("no", None)


@pytest.mark.parametrize("start", ["No, ", "no,", "No. ", "n: ", "Nope - ", "No—", "no\n", "No!! ", "👎, "])
def test_the_rest_of_a_no_is_its_comment(start):
    assert read_choice(YES_NO, f"{start}Do staging first,\nthen ask") == ("no", "Do staging first,\nthen ask")


@pytest.mark.parametrize(
    "typed",
    [
        *("Yes, but…", "yes, after lunch", "yes\nif the tests pass", "yes?", "yes?!", "yes...", "yes…", "y not", "y?"),
        *("y/n", "yes no", "yeah no", "yeah, right", "yesterday", "👍 tomorrow", "👍👎", "👍?", "ok", '"yes"', "", "!"),
        *(
            "no problem",
            "No worries, go on",
            "not yet",
            "no?",
            "no idea",
            "now",
            "no-brainer",
            "n/a",
            "n.b. it is late",
        ),
        *("No. 2", "no, I mean yes", "No, wait. 👍", "no..."),
    ],
)
def test_a_near_miss_settles_nothing(typed):
    assert read_choice(YES_NO, typed) is None


def test_the_choice_comes_home_as_the_asker_listed_it():
    assert [read_choice(("Deny", "Allow"), typed) for typed in ("y", "allow!", "Deny: too wide")] == [
        ("Allow", None),
        ("Allow", None),
        ("Deny", "too wide"),
    ]


@pytest.mark.parametrize("choices", [("x", "z"), ("yes", "yes, always", "no"), ("yes", "Yes"), ("yes", "deny")])
def test_short_words_answer_only_a_plain_yes_or_no_question(choices):
    assert [read_choice(choices, typed) for typed in ("y", "👍", "n", "no, later")] == [None] * 4


def test_no_word_can_be_added_to_a_yes():
    chance = random.Random(6)
    for _ in range(2000):
        words = [chance.choice(["y", "yes", "👍"]), chance.choice(["but", "not", "if", "no", "?", "later", "👎"])]
        chance.shuffle(words)
        typed = chance.choice(["", " ", ", ", ". ", "\n", "! "]).join(words)
        assert read_choice(YES_NO, typed) is None, typed
