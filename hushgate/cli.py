"""The `hushgate` command."""

import gc
import io
import sys
from typing import Annotated

import typer

from config.loader import ConfigError
from hushgate.client import Failure
from hushgate.commands import ask, backup, diagnose, drill, init, inspecting, open, operating, replay, run, send
from hushgate.commands import model as modelling
from hushgate.commands import source as sources
from protocols.intake import BadInput
from protocols.text import printable


def _group(help_text: str) -> typer.Typer:
    # Typer's own tracebacks show local variables, and so would show secrets.
    return typer.Typer(
        help=help_text,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"hushgate {version('hushgate')}")
        raise typer.Exit


def _program_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def _commands() -> typer.Typer:
    app = _group("Guards your attention: decides whether, when and where you hear, and loses nothing.")
    app.callback()(_program_options)
    for command in (
        init.init,
        run.run,
        send.send,
        ask.ask,
        ask.mcp,
        inspecting.status,
        diagnose.diagnose,
        inspecting.trace,
        inspecting.incidents,
        operating.ack,
        operating.snooze,
        operating.close,
        inspecting.dump,
        operating.restart,
        inspecting.audit,
        replay.replay,
        backup.backup,
        run.rollback,
        drill.drill,
    ):
        app.command()(command)
    app.command("open")(open.open_page)

    source = _group("The programs that send to the gateway.")
    source.command("add")(sources.source_add)
    app.add_typer(source, name="source")

    service = _group("Running under systemd or launchd.")
    service.command("install")(init.service_install)
    app.add_typer(service, name="service")

    schedule = _group("What is held for later.")
    schedule.callback(invoke_without_command=True, no_args_is_help=False)(inspecting.schedule)
    schedule.command("list")(inspecting.schedule_list)
    schedule.command("cancel")(operating.schedule_cancel)
    app.add_typer(schedule, name="schedule", no_args_is_help=False)

    config = _group("The config file.")
    config.command("check")(operating.config_check)
    app.add_typer(config, name="config")

    model = _group("The model that judges.")
    model.command("check")(modelling.model_check)
    model.command("prompts")(modelling.model_prompts)
    app.add_typer(model, name="model")
    return app


def _config_last(arguments: list[str]) -> list[str]:
    """`hushgate --config FILE status` means `hushgate status --config FILE`."""
    first = arguments[0] if arguments else ""
    taken = 2 if first == "--config" else int(first.startswith("--config="))
    words = arguments[taken:]
    if words[:1] in ([], ["--help"]):
        return words
    end = words.index("--") if "--" in words else len(words)
    return [*words[:end], *arguments[:taken], *words[end:]]


def main(arguments: list[str] | None = None) -> None:
    # Objects here are mostly acyclic, so frequent collections would only walk the modules again and again.
    gc.freeze()
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        _commands()(_config_last(sys.argv[1:] if arguments is None else arguments), prog_name="hushgate")
    except (Failure, ConfigError, BadInput, OSError) as error:
        sys.exit(f"hushgate: {printable(str(error))}")
    finally:
        gc.freeze()  # Or the interpreter walks every object again as it exits.
