"""`hushgate schedule`."""

from typing import Annotated

from typer import Argument, Context

from hushgate.client import Failure, Target
from hushgate.commands import options
from hushgate.output import print_json, say, table, when
from protocols.reports import Scheduled


def schedule(
    context: Context,
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
    as_json: options.Json = False,
) -> None:
    if context.invoked_subcommand is None:
        schedule_list(config, url, token, as_json)
    elif any((given := context.get_parameter_source(name)) and given.name == "COMMANDLINE" for name in context.params):
        # Ignoring them would act on the default gateway in place of the one that was named.
        raise Failure(f"put the options after `{context.invoked_subcommand}`")


def schedule_list(
    config: options.Config = None, url: options.Url = None, token: options.Token = None, as_json: options.Json = False
) -> None:
    """What is held, and until when."""
    target = Target(config, url, token)
    if url:
        found = target.client().call("GET", "/v1/schedule", list[Scheduled])
    else:
        from stream.reports import queries

        with target.open_store() as views:
            found = queries.schedule(views)
    if as_json:
        print_json(found)
    else:
        rows = ((s.id, when(s.due_at), s.reason, s.source, s.messages, s.flow_id) for s in found)
        table(("ID", "DUE", "REASON", "SOURCE", "MESSAGES", "FLOW"), rows)


def schedule_cancel(
    id_: Annotated[str, Argument(metavar="ID", help="Its id or flow, from `schedule list`.")],
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
    as_json: options.Json = False,
) -> None:
    """Cancel a --not-before message, or the weekly drill."""
    client = Target(config, url, token).client()
    waiting = client.call("GET", "/v1/schedule", list[dict[str, object]])
    if not (found := [held["id"] for held in waiting if id_ in (str(held["id"]), held["flowId"])]):
        raise Failure("nothing with that id is waiting")
    answer = client.call("DELETE", f"/v1/schedule/{found[0]}", dict[str, str])
    if as_json:
        print_json(answer)
    else:
        say("cancelled")
