"""`hushgate silence`, which speaks Alertmanager's API to the gateway."""

import getpass
from datetime import UTC, datetime
from typing import Annotated

import msgspec
from typer import Argument, Option

from hushgate.client import Failure, Target
from hushgate.commands import options
from hushgate.output import print_json, say, table, warn, when
from protocols.matchers import ApiMatcher, BadMatcher, format_matchers, parse_matchers
from protocols.silences import ListedSilence, PostedSilence
from protocols.text import plural
from protocols.times import FOR_GOOD, parse_period

_SILENCES = "/api/v2/silences"


def silence_add(
    matchers: Annotated[list[str], Argument(metavar="MATCHER...", help="""Like 'instance=~"db.*"'. All must hold.""")],
    start: Annotated[str | None, Option("--from", metavar="TIME", help="Like 22:00. Default: now.")] = None,
    end: Annotated[str | None, Option("--until", metavar="TIME", help="Like 23:00 or 'tomorrow 9am'.")] = None,
    length: Annotated[str | None, Option("--for", metavar="LENGTH", help="Like 2h, or good. Default: 1h.")] = None,
    comment: Annotated[str, Option(help="Why.")] = "",
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
    as_json: options.Json = False,
) -> None:
    """Hold back all that matches, criticals too. What is still open at the end pings then."""
    from tzlocal import get_localzone

    if end and length:
        raise Failure("give --until or --for, not both")
    try:
        parsed = [ApiMatcher.of(matcher) for text in matchers for matcher in parse_matchers(text)]
    except BadMatcher as error:
        hint = "" if "regex" in str(error) else "; write a matcher like instance=db1"
        raise Failure(f"{error}{hint}") from None
    now = datetime.now(UTC)
    if (period := parse_period(start, end, length or (None if end else "1h"), now, get_localzone())) is None:
        raise Failure("write a time like 22:00, 'tomorrow 9am' or '2030-06-01 03:00', and a length like 2h or 3d")
    client, posted = Target(config, url, token).client(), PostedSilence(parsed, *period, _author(), comment)
    answer = client.call("POST", _SILENCES, dict[str, str], msgspec.json.encode(posted))
    if as_json:
        print_json(answer)
        return
    say(answer["silenceID"])
    warn(f"Silenced from {when(max(now, period[0]))} {'until ' * (period[1] < FOR_GOOD)}{_end(period[1])}.")
    try:
        path = f"/api/v2/alerts?silence={answer['silenceID']}"
        warn(f"It matches {plural(len(client.call('GET', path, list[msgspec.Raw])), 'open alert')}.")
    except Failure as error:  # The silence stands all the same.
        warn(f"Cannot say what it matches: {error}")


def silence_list(
    expired: Annotated[bool, Option("--expired", help="Also those that ended in the past five days.")] = False,
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
    as_json: options.Json = False,
) -> None:
    """The silences that are active or yet to start."""
    found = Target(config, url, token).client().call("GET", f"{_SILENCES}?expired={expired}", list[ListedSilence])
    if as_json:
        print_json(found)
        return
    rows = ((s.id, s.status["state"], when(s.starts_at), _end(s.ends_at), _written(s), s.comment) for s in found)
    table(("ID", "STATE", "FROM", "UNTIL", "MATCHERS", "COMMENT"), rows)


def silence_expire(
    ids: Annotated[list[str], Argument(metavar="ID...", help="From `silence list`. Its start is enough.")],
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
) -> None:
    """End silences now. What they held and is still open pings."""
    client = Target(config, url, token).client()
    known = [each.id or "" for each in client.call("GET", _SILENCES, list[ListedSilence])]
    meant = {start: [id_ for id_ in known if start and id_.startswith(start.lower())] for start in ids}
    for start, found in meant.items():
        if len(found) != 1:
            raise Failure(f"{'more than one' if found else 'no'} silence has an id that starts with {start!r}")
    for (id_,) in meant.values():
        client.call("DELETE", f"/api/v2/silence/{id_}", object)
        say(f"expired {id_}")


def _written(silence: ListedSilence) -> str:
    return format_matchers(each.unchecked for each in silence.matchers)


def _end(at: datetime) -> str:
    return "for good" if at >= FOR_GOOD else when(at)


def _author() -> str:
    try:
        return getpass.getuser()
    except OSError:  # In a container, the user may have no name.
        return "shell"
