"""Generated matchers, inhibit rules and routes mean here what they mean to the real Alertmanager and amtool."""

import json
import random
import subprocess
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest

from hushgate.alertmanager_import.convert import convert
from policy.rules import Rules
from protocols.label_view import fingerprint
from protocols.matcher_index import MatcherIndex
from protocols.matchers import BadMatcher, format_matchers, parse_matchers
from protocols.messages import Message
from tests.support.alertmanager import running_alertmanager
from tests.support.harness import START, observation, request
from tests.support.matchers import NAMES, random_labels, random_matchers
from tests.support.process import wait_until
from tests.support.timeline import Timeline, settings_for

# The real one is given no integration, so it sends nothing. To the importer, `phone` has one.
RECEIVERS = [{"name": "null"}, {"name": "void"}, {"name": "phone"}]


@pytest.fixture
def start(needs, tmp_path):
    with ExitStack() as running:

        def start(route=None, receivers=RECEIVERS, **config):
            config |= {"route": {"receiver": "null", "group_wait": "1h", **(route or {})}, "receivers": receivers}
            return running.enter_context(running_alertmanager(needs("prometheus-alertmanager"), tmp_path, config))

        yield start


def judged(url, label_sets):
    """Alertmanager's view of each."""
    ends_at = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    alerts = [{"labels": labels, "endsAt": ends_at} for labels in label_sets]
    assert request(url, "POST", "/api/v2/alerts", alerts, headers={"Content-Type": "application/json"}).status == 200
    listed = {alert["fingerprint"]: alert for alert in request(url, "GET", "/api/v2/alerts").body}
    return [listed[fingerprint(labels)] for labels in label_sets]


def receivers_of(alert):
    return {receiver["name"] for receiver in alert["receivers"]}


def scribble(chance):
    """Matchers as people mistype them."""
    pieces = ("db", "web", " ", '"', '"', "\\", "\\\\", '\\"', "\\n", "\\d", ".*", "|", ",", "job=", "}", "~", "a", "b")
    start = chance.choice(("", "", "{")) + chance.choice(NAMES) + chance.choice(("=", " = ", "=~", "!=", " !~"))
    return start + "".join(chance.choices(pieces, k=chance.randint(1, 4)))


def test_matchers_match_the_same_alerts(start):
    chance = random.Random(1)
    texts = [format_matchers(random_matchers(chance)) for _ in range(200)]
    for text in (scribble(chance) for _ in range(400)):
        with suppress(BadMatcher):
            # Alertmanager 0.25 crashes on a bare empty value, which later versions take.
            texts += [text] if all(matcher.value for matcher in parse_matchers(text)) else []
    routes = [{"matchers": [text], "receiver": str(number), "continue": True} for number, text in enumerate(texts)]
    url = start({"routes": routes}, [{"name": name} for name in ("null", *map(str, range(len(texts))))])
    index = MatcherIndex((parse_matchers(text), str(number)) for number, text in enumerate(texts))
    label_sets = [{"id": str(number), **random_labels(chance)} for number in range(100)]
    # An alert for each literal value too, since matching it exactly shows that it was read the same.
    literals = (each for text in texts[200:] for each in parse_matchers(text) if each.operator == "=")
    label_sets += [{each.name: each.value} for each in literals]

    for labels, alert in zip(label_sets, judged(url, label_sets), strict=True):
        differing = set(index.find(labels)) ^ (receivers_of(alert) - {"null"})
        assert not differing, (labels, [texts[int(number)] for number in differing])


def test_the_same_regexes_are_refused(start):
    url = start()
    patterns = ("(", "a**", "a{1001}", "a{2,1}", r"\1", "(?=a)", r"\Z", r"\z", r"\pL", r"\p{Nope}", "[b-a]", "a{,2}")
    patterns += ("a++", "(?i)a", "(?x)a", r"\e", r"\_", "[[:nope:]]", "[]a]", r"\8", r"\p{Greek}", "(?U)a*", r"[\d-z]")

    def taken(text):
        with suppress(BadMatcher):
            return bool(parse_matchers(text))
        return False

    for text in (f'a=~"{pattern}"' for pattern in patterns):
        assert taken(text) == (request(url, "GET", f"/api/v2/alerts?filter={quote(text)}").status == 200), text


def test_the_same_alerts_are_inhibited(start):
    chance, rules, label_sets = random.Random(2), [], []
    for case in map(str, range(150)):
        for _ in range(chance.randint(1, 2)):
            sides = {
                f"{side}_matchers": [f"case={case}", *map(str, random_matchers(chance, 0, 2))]
                for side in ("source", "target")
            }
            rules.append({**sides, "equal": chance.sample(NAMES, chance.randint(0, 2))})
        label_sets += [{"case": case, "id": str(number), **random_labels(chance)} for number in range(14)]
    url = start(inhibit_rules=rules)
    with Timeline(inhibit_rules=rules) as ours:
        ours.send(*(observation(str(key)) | {"labels": labels} for key, labels in enumerate(label_sets)))
        inhibited = [bool(ours.incident(str(key)).inhibitor) for key in range(len(label_sets))]
        inhibitors = {ours.incident(str(key)).inhibitor for key in range(len(label_sets))}
    assert len(inhibited) / 10 < sum(inhibited) < len(inhibited) / 2

    def agrees():
        theirs = [bool(alert["status"]["inhibitedBy"]) for alert in judged(url, label_sets)]
        differing = [key for key, pair in enumerate(zip(inhibited, theirs, strict=True)) if pair[0] != pair[1]]
        # Where alerts inhibit each other, one of them stays free here.
        return all(theirs[key] and ("monitor", str(key)) in inhibitors for key in differing) and len(differing) < 20

    # It learns of inhibitors on another thread, a moment after it answers.
    wait_until(agrees)


def random_route(chance, depth):
    route = {"receiver": chance.choice(("null", "void", "phone", "phone"))} if chance.random() < 0.8 else {}
    children = [random_route(chance, depth - 1) for _ in range(chance.randint(0, 3) if depth else 0)]
    matchers = list(map(str, random_matchers(chance, 0, 1) + random_matchers(chance, 1, 1)))
    old_form = chance.choice(({}, {}, {}, {}, {"match": {"env": "db"}}, {"match_re": {"job": "db.*|web"}}))
    return {**route, **old_form, "matchers": matchers, "routes": children, "continue": chance.random() < 0.35}


def random_tree(chance):
    return {"receiver": chance.choice(("null", "phone")), "routes": [random_route(chance, 2) for _ in range(3)]}


def importing(tree):
    """Tells whether the imported config drops an alert."""
    receivers = [*RECEIVERS[:2], {"name": "phone", "webhook_configs": [{}]}]
    rules = Rules(settings_for(**convert(json.dumps({"route": tree, "receivers": receivers}).encode()).config))
    return lambda labels: rules.outcome("x", Message("x", labels=labels, format="prometheus"), START).action == "drop"


def test_imported_routes_drop_what_alertmanager_discards(start):
    chance = random.Random(3)
    trees = [random_tree(chance) for _ in range(40)]
    url = start({"routes": [{**tree, "match": {"tree": str(number)}} for number, tree in enumerate(trees)]})
    label_sets = [{"tree": str(tree), **random_labels(chance)} for tree in range(len(trees)) for _ in range(60)]
    drops = list(map(importing, trees))

    for labels, alert in zip(label_sets, judged(url, label_sets), strict=True):
        number = int(labels["tree"])
        assert drops[number](labels) == ("phone" not in receivers_of(alert)), (labels, trees[number])


def test_imported_routes_drop_what_amtool_says_is_discarded(needs, tmp_path):
    chance, file = random.Random(4), tmp_path / "alertmanager.yml"
    for tree in (random_tree(chance) for _ in range(8)):
        file.write_text(json.dumps({"route": tree, "receivers": RECEIVERS}))
        drops = importing(tree)
        for labels in ({name: chance.choice(("db", "db1", "web")) for name in NAMES} for _ in range(5)):
            command = [needs("amtool"), "config", "routes", "test", f"--config.file={file}"]
            receivers = subprocess.check_output([*command, *map("=".join, labels.items())], text=True)
            assert drops(labels) == ("phone" not in receivers), (labels, tree)
