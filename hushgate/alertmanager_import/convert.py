"""Reads an alertmanager.yml, and gives the config that does the same, with a note on all that is left behind.

Nothing is taken from a receiver but its name and the kinds of its integrations, since the rest holds secrets.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from config import loader
from config.rules import InhibitRule
from config.section import Section
from config.settings import Settings
from config.time_intervals import TimeInterval
from config.values import Value
from hushgate.alertmanager_import.routes import FlatRule, Flattener, Route, simplified
from policy.incidents.expected import WATCHDOGS
from protocols.label_view import FORMAT, SENDERS_SOURCE
from protocols.matchers import Matcher, Matchers, format_matchers, names_value

_ONLY_PROMETHEUS = Matcher(FORMAT, "=", "prometheus")
_MAX_VALUES = 200_000
# In a Kubernetes Secret or ConfigMap, and in Helm's values.
_WRAPPERS = ("stringData", "data", "alertmanager", "config", "alertmanager.yaml", "alertmanager.yml")
_ROUTE_KEYS_LEFT = {
    "group_by": "hushgate gathers alerts by itself",
    "group_wait": "hushgate pings at once; a rule's `for` makes an alert wait",
    "group_interval": "hushgate paces its messages by itself; see `burst`",
    "repeat_interval": "hushgate reminds you only of criticals; see `latch.remind_after`",
    "labels": "hushgate has no labels on routes",
}
_KEYS_LEFT = {
    "global": "it holds only defaults for receivers and timers",
    "templates": "they are Go's; a rule's `title` and `text` take Jinja",
}


class _Carried(Section, frozen=True):
    route: Route
    inhibit_rules: tuple[InhibitRule, ...] = ()
    time_intervals: tuple[TimeInterval, ...] = ()
    mute_time_intervals: tuple[TimeInterval, ...] = ()


class Imported(NamedTuple):
    config: dict[str, Any]
    notes: list[str]


def convert(data: bytes) -> Imported:
    """Raises ValueError, which names the place of the mistake."""
    tree = _unwrapped(_merged(loader.parse(data), iter(range(_MAX_VALUES))))
    integrations = _integrations(tree.get("receivers"))
    _keep_receivers(tree["route"])
    carried = loader.convert({key: tree[key] for key in _Carried.__struct_fields__ if key in tree}, _Carried)
    root = carried.route
    _check_routes(root, integrations, {each.name for each in carried.time_intervals + carried.mute_time_intervals})

    if any(integrations.values()):
        flattener = Flattener({name for name, kinds in integrations.items() if not kinds})
        routed = flattener.flatten(root)
    else:
        # A skeleton's receivers are yet to be filled in, so its default is no wish to hear nothing.
        flattener = Flattener({"null"})
        routed = flattener.flatten(replace(root, named_receiver=None))
        routed = [rule for rule in routed if rule.matchers or rule.action != "drop"]
    rules = simplified([*_watchdogs(root), *routed])
    config = {
        "rules": list(_written_rules(rules)),
        "inhibit_rules": [_written_inhibit_rule(rule) for rule in carried.inhibit_rules],
        "time_intervals": [
            each for key in ("time_intervals", "mute_time_intervals") for each in _listed(tree.get(key))
        ],
    }
    loader.convert({**config, "data_dir": ".", "timezone": "UTC"}, Settings)  # It may be past a limit of ours.
    notes = [*_not_carried(tree, root, integrations, flattener), *_differences(rules, carried, integrations)]
    return Imported({key: entries for key, entries in config.items() if entries}, notes)


def _merged(node: Any, allowance: Iterator[int]) -> Any:
    """Applies YAML's `<<` keys, which the loader leaves as they are. Aliases of aliases can be any size."""
    if next(allowance, None) is None:
        raise ValueError(f"it is over the limit of {_MAX_VALUES:,} values")
    if isinstance(node, list):
        return [_merged(item, allowance) for item in node]
    if not isinstance(node, dict):
        return node
    own = {key: _merged(value, allowance) for key, value in node.items()}
    bases = [base for base in _listed(own.pop("<<", None)) if isinstance(base, dict)]
    return {key: value for base in (*reversed(bases), own) for key, value in base.items()}


def _unwrapped(tree: dict[str, Any]) -> dict[str, Any]:
    if "route" in tree:
        return tree
    for key in _WRAPPERS:
        if isinstance(inner := tree.get(key), str) and "route" in inner:
            inner = _merged(loader.parse(inner.encode()), iter(range(_MAX_VALUES)))
        if isinstance(inner, dict):
            return _unwrapped(inner)
    raise ValueError("it has no `route`; is it Alertmanager's config?")


def _keep_receivers(route: object) -> None:
    """The loader would take the text `null` for no value, and it is the usual name of a receiver."""
    if isinstance(route, dict):
        if isinstance(name := route.get("receiver"), str):
            route["receiver"] = Value(name)
        for child in _listed(route.get("routes")):
            _keep_receivers(child)


def _listed(node: object) -> list[Any]:
    return node if isinstance(node, list) else [node] if isinstance(node, dict) else []


def _integrations(receivers: object) -> dict[str, list[str]]:
    """The kinds, such as `slack`, by the name of the receiver."""
    found: dict[str, list[str]] = {}
    for position, receiver in enumerate(_listed(receivers), 1):
        if not isinstance(receiver, dict) or not isinstance(name := receiver.get("name"), str) or name in found:
            raise ValueError(f"`receivers[#{position}]` needs a `name` of its own")
        # A misspelt integration would otherwise turn a receiver that pages into one that discards.
        if not all(key in ("name", "labels") or str(key).endswith("_configs") for key in receiver):
            raise ValueError(f"`receivers[{name}]` has a key that is neither `name` nor like `slack_configs`")
        used = (key for key, value in receiver.items() if key.endswith("_configs") and _listed(value))
        found[name] = [key.removesuffix("_configs") for key in used]
    return found


def _check_routes(root: Route, receivers: dict[str, list[str]], intervals: set[str]) -> None:
    if not root.receiver:
        raise ValueError("the top `route` needs a `receiver`")
    if root.own_matchers or root.continues or root.mute_time_intervals or root.active_time_intervals:
        raise ValueError("the top `route` takes every alert, so it can have no matchers, `continue` or time intervals")
    for route in root.walk():
        if route.receiver and route.receiver not in receivers:
            raise ValueError(f"a route names the receiver {route.receiver!r}, which is not under `receivers`")
        if missing := {*route.mute_time_intervals, *route.active_time_intervals} - intervals:
            raise ValueError(f"a route names the interval {min(missing)!r}, which is not under `time_intervals`")


def _watchdogs(root: Route) -> Iterator[FlatRule]:
    for name in WATCHDOGS:
        if any(names_value(route.own_matchers, "alertname", name) for route in root.walk()):
            yield FlatRule((Matcher("alertname", "=", name),), name, "expect")


def _written_rules(rules: list[FlatRule]) -> Iterator[dict[str, str]]:
    for number, rule in enumerate(rules, 1):
        renamed = (replace(each, name=SENDERS_SOURCE) if each.name == "source" else each for each in rule.matchers)
        name, match = f"route {number} to {rule.receiver[:100]}", _only_prometheus(tuple(renamed))
        written = {"name": name, "match": match, "action": rule.action, "during": rule.during}
        yield {key: value for key, value in written.items() if value}


def _written_inhibit_rule(rule: InhibitRule) -> dict[str, object]:
    written = {
        "name": rule.name,
        "source_matchers": [_only_prometheus(rule.sources)],
        "target_matchers": [_only_prometheus(rule.targets)],
        "equal": list(rule.equal),
    }
    return {key: value for key, value in written.items() if value}


def _only_prometheus(matchers: Matchers) -> str:
    return format_matchers((*matchers, _ONLY_PROMETHEUS))


def _not_carried(
    tree: dict[str, Any], root: Route, integrations: dict[str, list[str]], flattener: Flattener
) -> Iterator[str]:
    for key in tree:
        if key not in ("receivers", *_Carried.__struct_fields__):
            shown = key if str(key).isidentifier() else "a key"  # `token:abc` reads as one key.
            yield f"Not carried over: `{shown}`: {_KEYS_LEFT.get(key, 'hushgate has no such setting')}."
    for key, why in _ROUTE_KEYS_LEFT.items():
        if any(getattr(route, key) is not None for route in root.walk()):
            yield f"Not carried over: `{key}`: {why}."
    for name, kinds in integrations.items():
        if kinds:
            where = "its alerts go to `deliver_to`, unless you give a rule `platforms`"
            yield f"Not carried over: receiver {name!r} ({', '.join(kinds)}): {where}."
    for name in sorted(flattener.hours_lost):
        yield f"Not carried over: the time intervals of a route to {name!r} under `continue`: it pings at all hours."


def _differences(rules: list[FlatRule], carried: _Carried, integrations: dict[str, list[str]]) -> Iterator[str]:
    if not any(integrations.values()):
        yield "Check: no receiver has an integration, so only what a route picks out for 'null' is dropped."
    if rules and rules[-1].action == "drop" and not rules[-1].matchers:
        yield (
            f"Check: the last rule drops every other alert from Prometheus, even a critical, as the receiver "
            f"{rules[-1].receiver!r} did. Delete that rule to hear of them."
        )
    if any(rule.action == "digest" for rule in rules):
        yield "Check: an alert that comes while its route is muted goes to the digest."
    for rule in rules:
        if rule.action == "expect":
            yield f"Check: {rule.receiver} is now expected: it makes no ping, and you get a critical when it stops."
    used = [each for rule in rules for each in rule.matchers]
    used += [each for rule in carried.inhibit_rules for each in rule.sources + rule.targets]
    if any(each.name == "severity" and each.matches("") != each.matches("normal") for each in used):
        yield 'Check: an alert with no `severity` label is matched as severity="normal".'
    for name in sorted({each.name for each in used} & {"title", "text"}):
        yield f"Check: for an alert with no `{name}` label, a matcher on `{name}` reads the message's own {name}."
