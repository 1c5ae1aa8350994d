"""Triage's settings as people write them, and the ordered rules that they feed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors.triage.classifier import configured
from config import loader
from policy.triage.rules import by_rule
from stream.views.chatter import Preferences
from tests.support.harness import load_settings
from tests.support.timeline import settings_for
from tests.support.triaging import said

BLOCK = """\
triage:
  enabled: true
  model: "tiny-1.5"  # or "auto"
  debounce:
    thread_window_s: 45
  channels:
    slack:
      always_noise:
        - "#watercooler"
        - C-pets
      always_deliver:
        - "DM"
        - "#Releases"
    telegram:
      enabled: false
    discord:
      suppress_bots: false
  overrides:
    - match: { author: "@Columnist" }
      default_category: "FYI"
    - match: { author: U-boss }
      default_category: actionable
    - match: { author: chatterbox }
      default_category: noise
digest: {at: 7:30}
timezone: UTC
"""
SERVER = "http://127.0.0.1:9/v1"
LOCAL = {"id": "local-1", "cost": 0.5, "base_url": "http://127.0.0.1:8/v1"}


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
        return loader.load(tmp_path / "config.yaml")

    return load


def category(settings, message, **taught):
    verdict = by_rule(message, settings.triage, Preferences(**taught))
    return verdict and verdict.category


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"by_bot": True, "channel": "releases", "by": "boss"}, "noise"),
        ({"by_bot": True, "mentions_owner": True}, "fyi"),
        ({"by_bot": True, "direct": True}, "fyi"),
        ({"by_bot": True, "mentions_owner": True, "platform": "discord"}, "mention"),
        ({"mentions_owner": True, "channel": "watercooler", "by": "chatterbox"}, "mention"),
        ({"direct": True, "by": "chatterbox"}, "actionable"),
        ({"direct": True, "platform": "discord"}, "actionable"),
        ({"channel": "RELEASES", "by": "chatterbox"}, "actionable"),
        ({"channel": "watercooler", "by": "boss"}, "actionable"),
        ({"channel": "watercooler", "author_names": ("A. Writer", "columnist")}, "fyi"),
        ({"by": "ChatterBox"}, "noise"),
        ({"channel": "WaterCooler"}, "noise"),
        ({"channel": "renamed", "channel_id": "C-PETS"}, "noise"),
        ({"channel": "watercooler", "platform": "discord"}, None),
        ({"channel": "dm"}, None),
        ({}, None),
    ],
)
def test_the_first_rule_that_fits_decides(load, fields, expected):
    assert category(load(BLOCK), said(**fields)) == expected


def test_a_tap_stands_before_the_configs_rule_of_its_kind(load):
    settings = load(BLOCK)
    assert category(settings, said(channel="releases"), muted={"slack/C-releases"}) == "noise"
    assert category(settings, said(by="chatterbox"), always={"slack/U-chatterbox"}) == "actionable"
    assert category(settings, said(by="boss"), muted={"slack/C-dev"}) == "actionable"


@given(on=st.booleans(), muted=st.booleans(), direct=st.booleans(), mention=st.booleans(), bot=st.booleans())
def test_no_setting_makes_noise_of_a_mention_or_a_dm_or_leaves_one_to_the_model(on, muted, direct, mention, bot):
    rules = {"enabled": on, "always_noise": ["dev"]}
    overrides = [{"match": {"author": "ana"}, "default_category": "noise"}]
    settings = settings_for(triage={"channels": {"slack": rules}, "overrides": overrides})
    message = said(direct=direct, mentions_owner=mention or not direct, by_bot=bot)
    allowed = ["fyi"] if bot else ["mention", "actionable"]
    assert category(settings, message, muted={message.place} if muted else set()) in allowed


@pytest.mark.parametrize(("newline", "encoding"), [("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_a_file_saved_on_windows_means_the_same(load, newline, encoding):
    assert load(BLOCK.replace("\n", newline), encoding) == load(BLOCK)


@pytest.mark.parametrize(
    "written",
    [
        "\n        - #pets",
        '\n        - "#cats"\n        - #pets  # too loud',
        " #pets",
        " [#pets, #cats]",
        ' ["#cats", #pets]',
        " [cats, #pets\n        ]",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_unquoted_channel_is_refused_with_the_cause(load, written, newline):
    with pytest.raises(loader.ConfigError, match='YAML reads #pets as a comment; write "#pets"'):
        load(f"triage:\n  channels:\n    slack:\n      always_noise:{written}\n".replace("\n", newline))


def test_a_real_comment_beside_a_list_is_still_a_comment(load):
    text = 'triage: #chat\n  channels:\n    slack:\n      always_noise: # loud ones\n        - "#a" #b\n        #- #c\n'
    assert [name.key for name in load(text).triage.channels.slack.always_noise] == ["a"]


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ({"triage": {"channels": {"slack": {"always_noise": ["dm"]}}}}, "cannot hold DM"),
        ({"triage": {"channels": {"slack": {"always_noise": [""]}}}}, "unquoted #"),
        ({"triage": {"channels": {"slack": {"always_noise": "#a, #b"}}}}, "several names"),
        ({"triage": {"channels": {"Slack": {}}}}, "did you mean `slack`"),
        ({"triage": {"overrides": [{"match": {"author": "a"}, "default_category": "skip"}]}}, "not a category"),
        ({"triage": {"model": "haiku"}}, "`triage.model` must be a pinned id"),
        ({"triage": {"model": "auto"}}, "there is none"),
        ({"triage": {"model": "None"}, "agent": {"base_url": SERVER}}, "for none, leave the key out"),
        (
            {"triage": {"model": "locl"}, "agent": {"base_url": SERVER}, "models": {"local": LOCAL}},
            r"names no single entry under `models` \(local\)",
        ),
        (
            {
                "triage": {"model": "local-1"},
                "agent": {"base_url": SERVER},
                "models": {"a": {"id": "local-1"}, "b": LOCAL},
            },
            "names no single entry",
        ),
        ({"models": {"a": {"id": "a-latest", "base_url": SERVER}}}, "`id` must be a pinned id"),
        ({"models": {"a": {"id": "a-1"}}}, "`models.a` needs a `base_url`"),
        ({"nudge": {"only": True, "enabled": False}}, "no mention would ever ping"),
        (
            {"triage": {"model": "auto"}, "models": {name: {"id": name, "base_url": SERVER} for name in "ab"}},
            "`models.a` needs a `cost`",
        ),
    ],
)
def test_a_mistake_is_refused_with_its_cause(tmp_path, config, complaint):
    with pytest.raises(loader.ConfigError, match=complaint):
        load_settings(tmp_path, **config)


def test_the_model_runs_on_the_agents_server_unless_its_entry_names_another_which_never_gets_that_key():
    mid = {"id": "mid-1", "cost": 3, "max_tokens": 4096}

    def chosen(name, **models):
        agent = {"base_url": SERVER, "api_key": "agent-key", "max_tokens": 99}
        model, server, _ = configured(settings_for(agent=agent, models=models, triage={"model": name}))
        return model, str(server.base_url), server.api_key and server.api_key.reveal(), server.max_tokens

    assert chosen("other-2", Mid=mid) == ("other-2", SERVER, "agent-key", 99)
    assert chosen("mid", Mid=mid, local=LOCAL) == ("mid-1", SERVER, "agent-key", 4096)
    for name in ("AUTO", "local", "local-1"):
        assert chosen(name, Mid=mid, local=LOCAL) == ("local-1", LOCAL["base_url"], None, 4096)


def test_only_triage_model_lets_a_model_be_asked_and_it_needs_a_server(load):
    assert configured(settings_for(agent={"model": "big-1", "base_url": SERVER})) is None
    assert configured(load(BLOCK)) is None
