"""The `hushgate` command."""

import gc
import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from hushgate.client import TROUBLE
from hushgate.commands import (
    advise,
    ask,
    audit,
    backup,
    config,
    diagnose,
    drill,
    dump,
    hook,
    import_config,
    incidents,
    init,
    mcp,
    model,
    open,
    phone,
    replay,
    restart,
    rollback,
    rules,
    run,
    schedule,
    send,
    service,
    silence,
    source,
    status,
    trace,
)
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
        mcp.mcp,
        status.status,
        diagnose.diagnose,
        trace.trace,
        incidents.incidents,
        incidents.ack,
        incidents.snooze,
        incidents.close,
        dump.dump,
        restart.restart,
        audit.audit,
        replay.replay,
        advise.advise,
        backup.backup,
        rollback.rollback,
        drill.drill,
    ):
        app.command()(command)
    app.command("open")(open.open_page)

    def group(name: str, help_text: str, **commands: Callable[..., None]) -> typer.Typer:
        added = _group(help_text)
        for word, command in commands.items():
            added.command(word)(command)
        app.add_typer(added, name=name, no_args_is_help=name != "schedule")
        return added

    group("source", "The programs that send to the gateway.", add=source.source_add)
    group("phone", "Phones on ntfy or Web Push.", list=phone.phone_list, add=phone.phone_add, revoke=phone.phone_revoke)
    group("hook", "An agent's permission prompts, on your phone.", **{"claude-code": hook.hook_claude_code})
    group(
        "silence",
        "Holding back what matches, for a time.",
        add=silence.silence_add,
        list=silence.silence_list,
        expire=silence.silence_expire,
    )
    group("service", "Running under systemd or launchd.", install=service.service_install)
    held = group("schedule", "What is held for later.", list=schedule.schedule_list, cancel=schedule.schedule_cancel)
    held.callback(invoke_without_command=True, no_args_is_help=False)(schedule.schedule)
    group("config", "The config file.", check=config.config_check)
    group("rules", "The rules in the config.", test=rules.rules_test)
    group("import", "Another program's config, as ours.", alertmanager=import_config.import_alertmanager)
    group("model", "The model that judges.", check=model.model_check, prompts=model.model_prompts)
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
    except TROUBLE as error:
        sys.exit(f"hushgate: {printable(str(error))}")
    finally:
        gc.freeze()  # Or the interpreter walks every object again as it exits.
