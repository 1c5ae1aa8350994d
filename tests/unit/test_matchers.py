import random
import subprocess
import sys

import msgspec
import pytest

from protocols.matcher_index import MatcherIndex
from protocols.matchers import (
    ApiMatcher,
    BadMatcher,
    Matcher,
    format_matchers,
    from_api,
    matches,
    names_value,
    parse_matchers,
)
from tests.support.matchers import random_labels, random_matchers
from tests.support.process import CHECKOUT


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        ("{}", []),
        ('{ env != "prod", job=~db.* , }', [("env", "!=", "prod"), ("job", "=~", "db.*")]),
        (' {env="prod"} ', [("env", "=", "prod")]),
        ("env=", [("env", "=", "")]),
        ("summary = disk is full ", [("summary", "=", "disk is full")]),
        ('a="x,y",b!~"\\d+"', [("a", "=", "x,y"), ("b", "!~", "\\d+")]),
        (r'a="\"x\\\n"', [("a", "=", '"x\\\n')]),
        (r'a="\t"', [("a", "=", r"\t")]),  # The parsers disagree, and the classic one wins.
        (r'"k8s.app"="\t\u00e9\xc3\xa9\101"', [("k8s.app", "=", "\tééA")]),
        ("räum=küche", [("räum", "=", "küche")]),
    ],
)
def test_both_of_alertmanagers_syntaxes_are_read(text, expected):
    assert parse_matchers(text) == tuple(Matcher(*each) for each in expected)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('env="prod", job', "expected =, !=, =~ or !~, at character 16"),
        ('env="prod" job="db"', 'expected a comma, at character 12: env="prod" <HERE>job="db"'),
        ('env="prod', "this quote is never closed, at character 5"),
        ("a=b,,c=d", "expected a label's name, at character 5"),
        (r'"a.b"=~"\d"', "write a backslash as"),
        ('job=~"(db"', r'bad regex in job=~"\(db": missing \)'),
        (r'job=~"(a)\\1"', "invalid escape"),
        ('job=~"(?!db).*"', "invalid perl operator"),
        ('job=~".{1000}.{1000}"', "pattern too large"),
        ("a=b," * 65, "limit of 64"),
        ("a=" + "b" * 9000, "limit of 8,192"),
        ("a=~\udcff", "UTF-8"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_mistake_is_located_and_nothing_else_is_printed(text, complaint, capfd):
    with pytest.raises(BadMatcher, match=complaint):
        parse_matchers(text)
    assert capfd.readouterr() == ("", "")


def test_matchers_survive_printing_storing_and_the_api():
    chance = random.Random(1)

    def word(least):
        return "".join(chance.choices('ab ,"\\\n\tn{}=~é', k=chance.randint(least, 5)))

    for _ in range(1000):
        matchers = (Matcher(chance.choice(["a", word(1)]), "!=", word(0)), *random_matchers(chance))
        posted = msgspec.json.encode(list(map(ApiMatcher.of, matchers)))
        assert parse_matchers(format_matchers(matchers)) == matchers
        assert from_api(msgspec.json.decode(posted, type=list[ApiMatcher])) == matchers
        assert msgspec.json.decode(msgspec.json.encode(matchers), type=tuple[Matcher, ...]) == matchers


def test_the_index_finds_what_trying_each_list_finds():
    chance = random.Random(2)
    lists = [random_matchers(chance, least=0) for _ in range(150)]
    index = MatcherIndex((matchers, position) for position, matchers in enumerate(lists))

    for labels in [random_labels(chance) for _ in range(100)] * 2:
        assert index.find(labels) == [position for position, each in enumerate(lists) if matches(each, labels)]


def test_the_index_takes_more_regexes_than_one_set_holds():
    index = MatcherIndex((parse_matchers(f'a=~"{number}-.{{900}}"'), number) for number in range(20))

    assert [index.find({"a": f"{number}-" + "x" * 900}) for number in (0, 19, 20)] == [[0], [19], []]


def test_a_regex_that_would_backtrack_for_ever_ends_and_sees_both_ends_of_a_long_value():
    text = {"text": "a" * 250_000 + "!"}

    assert not matches(parse_matchers('text=~"(a+)+"'), text)
    assert matches(parse_matchers('text=~"a.*!"'), text)


def test_only_a_value_that_is_spelt_out_is_named():
    written = ['a="x.y"', r'a=~"(w|x\.y)"', 'a=~".*"', 'a=~"x.*"', 'a!="w"', 'b="x.y"']

    assert [names_value(parse_matchers(each), "a", "x.y") for each in written] == [True] * 2 + [False] * 4


def test_commands_start_without_the_regex_and_template_libraries():
    script = "import sys, hushgate.cli; print({'re2', 'jinja2'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", script], cwd=CHECKOUT, text=True) == "set()\n"
