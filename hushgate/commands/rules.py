"""`hushgate rules test`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated

from msgspec.structs import replace
from typer import Argument, Option

from config import loader
from config.calendar import quiet_until
from config.settings import Settings
from hushgate.client import Failure, Target
from hushgate.commands import options
from hushgate.output import say
from protocols.messages import Message, Severity
from protocols.text import span

_ACTIONS = {
    "drop": "It is dropped",
    "digest": "It goes to the digest",
    "ping": "It pings at once, through quiet hours and mutes",
    "expect": "It is expected: it makes no ping, and you get a critical when it stops",
}


def rules_test(
    labels: Annotated[list[str], Argument(metavar="LABEL=VALUE...", help="The alert's labels.")],
    source: Annotated[str | None, Option(help="Who sends it. Default: its `source` label, or prometheus.")] = None,
    prometheus: Annotated[
        bool | None,
        Option("--prometheus/--other", help="Its format. Default: Prometheus's, unless `source=` names another."),
    ] = None,
    annotation: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="For templates. Repeatable.")] = None,
    at: Annotated[str | None, Option(metavar="TIME", help="Like '2030-06-01 03:00', in your time zone.")] = None,
    config: options.Config = None,
) -> None:
    """Say what the config would do with an alert that has these labels, and why. It sends nothing."""
    from protocols.formats.alerts import alert_message

    settings = Target(config).with_advice(loader.load(loader.find(config)))
    given, annotations = _pairs(labels), _pairs(annotation or [])
    named = None if source else given.pop("source", None)
    if prometheus is None:
        prometheus = named in (None, "prometheus", "alertmanager")
    source = source or named or "prometheus"
    message = alert_message(given, annotations, None, None) if any(given.values()) else Message("A message")
    message = replace(
        message,
        title=given.get("title"),
        text=given.get("text") or message.text,
        severity=settings.severity_of(source, message.severity),
        stored_annotations=dict(annotations),
        format="prometheus" if prometheus else None,
    )
    say("\n".join(_explained(settings, source, message, _moment(at, settings))))


def _pairs(words: list[str]) -> dict[str, str]:
    pairs = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not name or not equals or name.endswith("!") or value.startswith("~"):
            raise Failure(f"{word!r} is not a label and its value; write one like instance=db1")
        pairs[name] = value[1:-1] if len(value) > 1 and value[0] == value[-1] == '"' else value
    return pairs


def _moment(written: str | None, settings: Settings) -> datetime:
    try:
        at = datetime.fromisoformat(written) if written else datetime.now(UTC)
    except ValueError:
        at = None
    if not at or not 1970 < at.year < 3000:
        raise Failure(f"--at: {written!r} is not a time; write one like '2030-06-01 03:00'")
    return at.replace(tzinfo=at.tzinfo or settings.timezone.info).astimezone(UTC)


def _explained(settings: Settings, source: str, message: Message, now: datetime) -> Iterator[str]:
    from policy.incidents.expected import is_expected
    from policy.incidents.holds import match, wait_for_inhibitor
    from policy.rules import reworded

    severity, outcome, roles = match(settings, source, message, now)
    # No rule turns a Watchdog off.
    expected = is_expected(message.anomaly_id or "", message.severity, message.labels)
    if outcome.action and (outcome.action == "expect" or not expected):
        yield f"{_ACTIONS[outcome.action]}, by the rule {outcome.action_by}"
    elif expected:
        yield f"{_ACTIONS['expect']}."
    elif severity is Severity.LOW:
        yield "It goes to the digest, since its severity is low."
    elif severity is not Severity.CRITICAL and (quiet := quiet_until(settings, now)):
        yield f"It waits for quiet hours to end, on {quiet.astimezone(settings.timezone.info):%A at %H:%M}."
    else:
        yield "It pings, unless a mute or a burst holds it."
    yield f"Source: {source}"
    yield from [f"Matched: {name}" for name in outcome.matched] or ["Matched: no rule"]
    yield from (f"Passed over: {name}, since {why}" for name, why in outcome.passed_over)
    if outcome.action in ("drop", "expect") or expected:
        return
    yield f"Severity: {severity}"
    yield f"Platforms: {', '.join(outcome.platforms or settings.platforms_of(source) or settings.deliver_to)}"
    if outcome.open_for and outcome.action != "digest":
        yield f"Waits: until it has been open for {span(outcome.open_for)}"
    inhibited_by = {name for (_, side), name in roles.items() if side != "inhibitor" and outcome.action is None}
    for rule in settings.inhibit_rules:
        if rule.shown_name in inhibited_by:
            same = f", with the same {', '.join(rule.equal)}" if rule.equal else ""
            yield f"Can be inhibited: {rule.shown_name}{same}"
    if inhibited_by and (wait := wait_for_inhibitor(severity)):
        yield f"Waits: {span(wait)}, in case an inhibitor comes"
    worded, failures = reworded(outcome, source, message)
    if worded.title != message.title:
        yield f"Title: {worded.title}"
    if worded.text != message.text:
        yield f"Text: {worded.text}"
    yield from (f"The sender's words are kept, since {failure}" for failure in failures)
