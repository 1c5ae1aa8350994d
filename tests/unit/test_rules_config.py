"""The config of rules, time intervals and templates."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from config import loader
from config.calendar import next_digest, quiet_until
from config.templates import compile_template, render
from config.time_intervals import TimeInterval
from protocols.matchers import format_matchers
from tests.support.timeline import settings_for

MINUTE = timedelta(minutes=1)


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def interval(*periods):
    return loader.convert({"name": "x", "time_intervals": list(periods)}, TimeInterval)


def times(start, end):
    return [{"start_time": start, "end_time": end}]


@pytest.fixture
def load(tmp_path):
    def load(text):
        (path := tmp_path / "config.yaml").write_text(text)
        return loader.load(path)

    return load


def period(text):
    return f"time_intervals: [{{name: x, time_intervals: [{{{text}}}]}}]"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("rules: [{match: a=b}, {match: 'a=\"b\" c'}]", "`rules[#2].match`: expected a comma, at character 7"),
        ("rules: [{name: cpu, match: a=b, action: mute}]", "`rules[cpu].action`: 'mute' is not an action"),
        ("rules: [{name: cpu, match: a=b, fro: 5m}]", "`rules[cpu].fro`; did you mean `for`?"),
        ("rules: [{name: cpu, match: a=b, platforms: [slack]}]", "`rules[cpu].platforms` names 'slack'"),
        ("rules: [{match: a=b, during: night}]", "`rules[#1].during` names 'night'"),
        ("rules: [{name: cpu, action: digest}]", "`rules[cpu]`: Object missing required field `match`"),
        ("rules: [{match: {env: prod}}]", "write matchers in single quotes"),
        ("rules: [{name: a, match: a=b}, {name: a, match: a=c}]", "2 entries named 'a'"),
        ("rules: [{match: a=b, title: '{{ instance }}'}]", "`rules[#1].title`: line 1 of the template: `instance`"),
        ("inhibit_rules: [{source_match_re: {a: (}}]", "`inhibit_rules[#1].source_match_re`: bad regex"),
        (period("weekdays: ['saturday:sunday']"), "`time_intervals[x].time_intervals[#1].weekdays`: 'saturday:sunday'"),
        (period("times: [{start_time: '22:00', end_time: '07:00'}]"), "to cross midnight"),
        (period("days_of_month: ['-1:5']"), "ends before it starts"),
        (period("days_of_month: [0]"), "not understood"),
        (period("location: Mars"), "unknown time zone"),
        (period("weekdays: ['sunday:saturday']") + "\nquiet_hours: x", "never ends"),
        ("quiet_hours: night", "like 22:00-07:00, or name a time interval"),
    ],
)
def test_an_error_names_the_rule_the_key_and_the_place(load, text, complaint):
    with pytest.raises(loader.ConfigError) as error:
        load(text)
    assert complaint in str(error.value)


@pytest.mark.parametrize(
    "match", ["{}", 'a=~".*"', 'source=~".+"', 'source!=""', 'severity=~"low|normal|high|critical"', 'severity!="x"']
)
def test_a_rule_that_drops_everything_is_refused(load, match):
    with pytest.raises(loader.ConfigError, match="drop everything"):
        load(f"rules: [{{match: '{match}', action: drop}}]")
    assert load(f"rules: [{{match: ['{match}', source=ci], action: drop}}]").rules


def test_a_rule_reads_no_environment_variable(load, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKEN", "hunter2")
    (rule,) = load("rules: [{match: 'a=\"${TOKEN}\"', title: '${TOKEN} costs ${{ labels.cost }}'}]").rules

    assert render(str(rule.title), {"cost": "5"}, {}) == "${TOKEN} costs $5"
    assert loader.shown(tmp_path / "config.yaml")["rules"][0]["match"] == 'a="${TOKEN}"'


def test_an_inhibit_rules_older_maps_are_added_to_its_lists(load):
    text = "inhibit_rules: [{source_match: {a: ''}, source_match_re: {b: x.*}, source_matchers: [c=1, 'd=2,e=3']}]"

    assert format_matchers(load(text).inhibit_rules[0].sources) == 'a="", b=~"x.*", c="1", d="2", e="3"'


@pytest.mark.parametrize(
    ("fields", "now", "inside", "change"),
    [
        ({"times": times("09:00", "24:00")}, "2027-01-04 09:00", True, "2027-01-05 00:00"),
        ({"weekdays": ["Saturday", "sunday"]}, "2027-01-09 12:00", True, "2027-01-11 00:00"),
        ({"days_of_month": ["-1"]}, "2028-02-01 00:00", False, "2028-02-29 00:00"),
        ({"days_of_month": ["30:31"]}, "2027-02-01 00:00", False, "2027-03-30 00:00"),
        ({"months": ["june:8"], "years": ["2027"]}, "2027-07-01 00:00", True, "2027-09-01 00:00"),
        ({"years": ["2020"]}, "2027-07-01 00:00", False, None),
        # The clock skips from 02:00 to 03:00, and in autumn goes back from 03:00 to 02:00.
        ({"times": times("02:30", "04:00"), "location": "Europe/Oslo"}, "2027-03-28 00:00", False, "2027-03-28 01:00"),
        ({"times": times("02:30", "04:00"), "location": "Europe/Oslo"}, "2027-10-31 00:40", True, "2027-10-31 01:00"),
    ],
)
def test_an_interval_knows_its_state_and_its_next_change(fields, now, inside, change):
    tested = interval(fields)

    assert (tested.contains(utc(now)), tested.next_change(utc(now))) == (inside, change and utc(change))


@pytest.mark.parametrize(
    ("zone", "day"),
    [("America/New_York", "2027-03-13"), ("America/Santiago", "2027-04-03"), ("Australia/Lord_Howe", "2027-10-02")],
)
def test_the_next_change_is_the_first_minute_that_differs_across_a_clock_change(zone, day):
    chance, clock = random.Random(3), ["00:00", "00:30", "01:30", "02:00", "02:15", "03:00", "23:30", "24:00"]
    for _ in range(8):
        tested = interval(*({"times": times(*sorted(chance.sample(clock, 2))), "location": zone} for _ in range(2)))
        at = utc(day)
        while at < utc(day) + timedelta(days=2) and (change := tested.next_change(at)):
            inside = tested.contains(at)
            while any(period.contains(at) for period in tested.time_intervals) == inside:
                at += 15 * MINUTE
            assert at == change


def quiet_during(**fields):
    return settings_for(timezone="UTC", quiet_hours="x", time_intervals=[{"name": "x", "time_intervals": [fields]}])


def test_quiet_hours_can_be_a_time_interval():
    settings = quiet_during(weekdays=["saturday", "sunday"])

    assert quiet_until(settings, utc("2027-01-08 23:59")) is None
    assert quiet_until(settings, utc("2027-01-09 00:00")) == utc("2027-01-11 00:00")
    assert next_digest(settings, utc("2027-01-10 12:00")) == utc("2027-01-11 00:00")


@pytest.mark.parametrize("fields", [{"months": ["january"]}, {"years": ["2027:2099"]}])
def test_long_quiet_hours_let_out_what_they_hold_within_days(fields):
    settings = quiet_during(**fields)

    for hours in range(0, 31 * 24, 31):
        now = utc("2027-01-01") + timedelta(hours=hours)
        end = quiet_until(settings, now)
        assert now < end <= now + timedelta(days=8) and quiet_until(settings, end) is None
        assert next_digest(settings, now) <= end


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{{ labels.instance.split(':')[0] | upper }} is {{ annotations['state'] }}", "DB1 is down"),
        ("{{ labels.nope | default('none') }}{% if labels.nope %}!{% endif %}", "none"),
        ("{{ (labels.ratio * 100) | round(1) }}%", "93.5%"),
        ("{% for k, v in annotations.items() %}{{ loop.index }} {{ k }}={{ v }}{% endfor %}", "1 state=down"),
        ("{{ labels.trick }}", "{{ 7 * 7 }}"),
        ("{{ text }}{{ text }}", "x" * 4095 + "…"),
    ],
    ids=range(6),
)
def test_a_template_words_a_message(template, words):
    labels = {"instance": "db1:9100", "ratio": "0.9349", "trick": "{{ 7 * 7 }}"}

    assert render(template, labels, {"state": "down"}, text="x" * 4000) == words


@pytest.mark.parametrize(
    "template",
    [
        "{% include 'config.yaml' %}",
        "{% set a = text %}",
        "{% macro m() %}{% endmacro %}",
        "{% for a in text %}{% endfor %}",
        "{% for a in labels.items() %}{% for b in labels.items() %}{% endfor %}{% endfor %}",
        "{{ 9 ** 9 ** 9 }}",
        "{{ '%999999999d' % 1 }}",
        "{{ text | center(999999999) }}",
        "{{ text.zfill(999999999) }}",
        "{{ lipsum }}",
        "{{ self }}",
        "{{ " + "(" * 900 + "1" + ")" * 900 + " }}",
        "x" * 2001,
    ],
    ids=lambda template: template[:30],
)
def test_a_template_that_could_read_or_stall_is_refused(template):
    with pytest.raises(ValueError, match="template"):
        compile_template(template)


@pytest.mark.parametrize(
    "template",
    [
        "on {{ labels.nope }}",
        "{{ text.__class__ }}",
        "{{ text['__class__'] }}",
        "{{ text * 999999999 }}",
        "{{ text" + " | replace('x', 'xxxxxxxxxx')" * 20 + " }}",
        "{{ text" + ".replace('x', text)" * 3 + " }}",
        "{{ text | join(text) }}",
        "{{ labels }}",
        "{{ 1 / 0 }}",
        "{{ ' ' }}",
    ],
    ids=lambda template: template[:30],
)
def test_a_template_fails_rather_than_say_nonsense_or_grow(template):
    compile_template(template)
    with pytest.raises(ValueError):
        render(template, {"a": "b"}, {}, text="x" * 4000)
