import re
from datetime import time, timedelta

import pytest

from config import loader
from tests.support.harness import START
from tests.support.process import CHECKOUT


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "config.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return loader.load(path)

    return load


@pytest.fixture
def complaint(load):
    def complaint(text):
        with pytest.raises(loader.ConfigError) as error:
            load(text)
        return str(error.value).partition("config.yaml: ")[2]

    return complaint


def test_no_config_means_the_console_and_loopback():
    settings = loader.load(loader.find(None))

    assert (settings.deliver_to, str(settings.http.listen)) == (("console",), "127.0.0.1:8470")


def test_the_example_loads_as_it_is_and_with_its_commented_keys(load, monkeypatch, tmp_path):
    for name, value in {"CI_TOKEN": "ci", "TELEGRAM_TOKEN": "1:abc", "HUSHGATE_TOKEN": "owner"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("MODEL_KEY", "key")
    monkeypatch.setenv("WATCHDOG_URL", "https://watchdog.example/ping")
    (tmp_path / "prompts").mkdir()
    example = (CHECKOUT / "config/example.yaml").read_text()

    settings = load(example)
    assert settings.platforms.telegram.token.reveal() == "1:abc"
    assert (settings.digest.at.time, settings.latch.remind_after.length) == (time(7, 30), timedelta(minutes=30))
    assert load(re.sub(r"(?m)^( *)# (\w+:)", r"\1\2", example)).http.token.reveal() == "owner"


def test_values_stay_as_they_were_typed(load):
    settings = load("sources: {no: {token: 0123}, 1.10: {token: 1e3}}\ndigest: {at: 07:30}")

    assert {name: source.token.reveal() for name, source in settings.sources.items()} == {"no": "0123", "1.10": "1e3"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(load, encoding):
    assert list(load("sources:\r\n  café:\r\n    severity: high\r\n".encode(encoding)).sources) == ["café"]


@pytest.mark.parametrize("nothing", ["", "~", "null", "NULL"])
def test_a_key_with_no_value_keeps_its_default(load, nothing):
    assert load(f"http:\n  token: {nothing}\nburst: {nothing}") == load("")


def test_a_relative_data_folder_is_beside_the_file(load, tmp_path):
    assert load("data_dir: state").data_dir == str(tmp_path / "state")


def test_a_variable_is_taken_as_text_and_never_as_yaml(load, monkeypatch):
    monkeypatch.setenv("AWKWARD", "*a#{b}:${c}")

    assert load("http:\n  token: ${AWKWARD}").http.token.reveal() == "*a#{b}:${c}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("quiet-hours: 22:00-07:00", "did you mean `quiet_hours`"),
        ("burst: {hold: 5}", "unknown key `burst.hold`; did you mean `hold_s`"),
        ("platforms: {pigeon: {}}", "the keys here are telegram"),
        ("burst: {free: -1}", "burst.free"),
        ("burst: {hold_s: 5m}", "burst.hold_s"),
        ("burst: {hold_s: nan}", "burst.hold_s"),
        ("sources: {ci: high}", "`sources.ci` must hold settings"),
        ("sources: [ci]", "`sources` must hold settings"),
        ("sources: {ci: {severity: hihg}}", "'hihg' is not a severity"),
        ("sources: {a: {token: same}, b: {token: same}}", "must all differ"),
        ("timezone: Mars/Olympus", "unknown time zone 'Mars/Olympus'"),
        ("digest: {at: 7pm}", "`digest.at`: '7pm' is not a time of day"),
        ("quiet_hours: 22:00", "like 22:00-07:00"),
        ("latch: {remind_after: 30}", "write it with a unit"),
        ("http: {listen: 8470}", "write HOST:PORT"),
        ("deliver_to: telegram", "names 'telegram'; the platforms are console"),
        ("platforms: {telegram: {token: '1:a'}}", "owner_id"),
        ("platforms: {telegram: {token: '1:a', owner_id: '@me'}}", "platforms.telegram.owner_id"),
        ("http:\n  token: ${NEVER_SET}", "NEVER_SET, which is not set"),
        ("http:\n  token: $CI_TOKEN", "write exactly ${NAME}"),
        ("http:\n  token: ${CI_TOKEN:-none}", "write exactly ${NAME}"),
        ("http:\n  token: $ci_token", "write exactly ${NAME}"),
        ("http:\n  token: !secret ci_token", "line 2: YAML tags are not read"),
        ("triage:\n  about_me: I own #payments", "put the whole text in quotes"),
        ("triage: {channels: {slack: {always_noise: [bots-*]}}}", "wildcard"),
        ("checks:\n  backup:\n    cron: @daily", "quote a value that starts with @"),
        ("data_dir: $HOME/hushgate", "write exactly ${NAME}"),
        ("http: {token: ${CI_TOKEN}}", 'quote "${NAME}"'),
        ("burst:\n\tfree: 1", "indent with spaces"),
        ("timezone: UTC\ntimezone: UTC", 'line 2: found duplicate key "timezone"'),
        ("- a list", "`key: value`"),
        ("sources: {café: }".encode("latin-1"), "not UTF-8"),
        pytest.param("burst: " + "[" * 1000, "nested too deeply", id="deep"),
        pytest.param("#" * (loader.MAX_BYTES + 1), "limit of 1 MiB", id="large"),
    ],
)
def test_a_bad_config_names_the_cause(complaint, text, cause):
    assert cause in complaint(text)


@pytest.mark.parametrize(
    "text",
    [
        "http: {token:hunter2}",
        "http: {token=hunter2}",
        "http: {token hunter2}",
        "http: {tokn: hunter2}",
        "http: {token: hunter2 hunter2}",
        "http: {token: hunter2, token: hunter2}",
        "http: {token: 'hunter2}",
        "http: {token: *hunter2}",
        "http: {token: [hunter2]}",
        "http: hunter2",
        "http: {token: !hunter2 }",
        "platforms: {telegram: {token: hunter2, owner_id: 1}}",
        "platforms: {telegram: {token: '1:a', owner_id: 1, api_url: 'https://me:hunter2@example.com'}}",
    ],
)
def test_a_complaint_never_quotes_a_secret(complaint, text):
    assert (said := complaint(text)) and "hunter2" not in said


def test_a_missing_file_is_an_error_and_not_the_defaults(tmp_path):
    with pytest.raises(loader.ConfigError, match=r"missing\.yaml: No such file"):
        loader.load(tmp_path / "missing.yaml")


def test_a_client_does_not_fall_back_to_the_default_folder_on_a_misspelt_data_dir(tmp_path):
    (path := tmp_path / "config.yaml").write_text("datadir: /srv/hushgate")

    with pytest.raises(loader.ConfigError, match="did you mean `data_dir`"):
        loader.load_data_dir(path)


def test_a_switch_may_be_written_in_yamls_other_words(load):
    settings = load("triage: {enabled: Off}\nnudge: {only: yes}")
    assert (settings.triage.enabled, settings.nudge.only) == (False, True)


def test_crons_nicknames_are_schedules(load):
    settings = load('timezone: UTC\nchecks: {backup: {cron: "@daily"}}')
    assert settings.checks["backup"].next_run(START, settings.timezone) == START.replace(hour=0) + timedelta(days=1)


def test_a_key_in_a_url_or_a_command_is_not_shown(load, monkeypatch, tmp_path):
    monkeypatch.setenv("KEY", "hunter2")
    load(
        """
        sources: {ci: {callback_url: "https://ci.example/${KEY}", callback_secret: hunter2}}
        agent: {base_url: "https://model.example/v1?key=hunter2"}
        workers: {coder: {command: [coder, "--key=${KEY}"]}}
        """
    )
    shown = loader.shown(tmp_path / "config.yaml")
    assert "hunter2" not in str(shown)
    assert shown["sources"]["ci"]["callback_url"] == "https://ci.example/${KEY}"
    assert shown["agent"]["base_url"] == "https://model.example/v1?(hidden)"


def test_a_variable_that_is_not_set_is_read_from_the_file_that_its_twin_names(load, complaint, monkeypatch, tmp_path):
    text, secret = 'http: {token: "${OWNER}"}', tmp_path / "secret"
    monkeypatch.setenv("OWNER_FILE", str(secret))
    assert complaint(text) == "`http.token` cannot read the file that OWNER_FILE names: No such file or directory"
    secret.write_text("\n")
    assert complaint(text).endswith("which is empty")
    secret.write_text("from-the-file\r\n")
    assert load(text).http.token.reveal() == "from-the-file"
    assert loader.variables_read(tmp_path / "config.yaml") == ["OWNER_FILE"]
    monkeypatch.setenv("OWNER", "from-the-variable")
    assert load(text).http.token.reveal() == "from-the-variable"


def test_the_environment_can_say_where_to_listen_with_no_config(monkeypatch):
    monkeypatch.setenv("HUSHGATE_LISTEN", "0.0.0.0:8470")
    assert str(loader.load(None).http.listen) == str(loader.load_listen(None)) == "0.0.0.0:8470"
