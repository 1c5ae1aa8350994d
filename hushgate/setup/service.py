"""Units for systemd and launchd."""

import os
import plistlib
import pwd
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from platformdirs.unix import Unix

from config import loader
from config.state.folder import write_durably
from hushgate.client import Failure
from hushgate.output import say

_NAME = "hushgate"


class _Job(NamedTuple):
    argv: list[str]
    environment: dict[str, str]
    system_user: str | None


class Plan(NamedTuple):
    unit: Path
    files: dict[Path, bytes]
    start: list[list[str]]
    """The commands that enable and start it."""
    advice: dict[str, str]


def plan(config: Path | None, system_user: str | None, *, launchd: bool, hide_secrets: bool) -> Plan:
    if system_user and config is None:
        raise Failure("--system needs --config, a file that the service's user can read")
    if system_user and system_user not in (entry.pw_name for entry in pwd.getpwall()):
        raise Failure(f"there is no user called {system_user!r}")
    config = loader.find(config)
    loader.load(config)  # Or the service would fail and be restarted for ever.
    # -P keeps a stray config.py in the working folder from being imported.
    argv = [sys.executable, "-P", "-m", "hushgate", "run", *(["--config", str(config.absolute())] if config else [])]
    # A service has none of the shell's environment. Workers need the path, and commands must find the same data.
    ambient = ("PATH",) if system_user else ("PATH", "XDG_STATE_HOME")
    environment = {name: os.environ[name] for name in ambient if name in os.environ}
    environment |= {name: "(hidden)" if hide_secrets else os.environ[name] for name in loader.variables_read(config)}
    return (_launchd if launchd else _systemd)(_Job(argv, environment, system_user))


def install(plan: Plan, *, start: bool, force: bool) -> None:
    if not force and plan.unit.exists() and plan.unit.read_bytes() != plan.files[plan.unit]:
        raise Failure(f"{plan.unit} exists and differs; --force replaces it, and --print shows the new one")
    for path, content in plan.files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_durably(path, content)
        if path.suffix == ".service":
            path.chmod(0o644)  # It holds no secret, and systemd warns of one that is private.
        say(f"Wrote {path}.")
    if start:
        for command in plan.start:
            if subprocess.run(command).returncode:
                raise Failure(f"`{shlex.join(command)}` failed")
        say("It is enabled and started.")
    else:
        say("\n".join(["\nTo start it, now and from now on:", *(f"  {shlex.join(step)}" for step in plan.start)]))
    for purpose, command_line in plan.advice.items():
        say(f"To {purpose}:\n  {command_line}")


def _systemd(job: _Job) -> Plan:
    system = job.system_user is not None
    folder = Path("/etc/systemd/system") if system else Unix().user_config_path / "systemd" / "user"
    unit, variables = folder / f"{_NAME}.service", folder / f"{_NAME}.env"
    # systemd expands variables in the arguments, but not in the program's path.
    words = [job.argv[0], *(argument.replace("$", "$$") for argument in job.argv[1:])]
    lines = [
        "[Unit]",
        "Description=hushgate, which guards your attention",
        *["Wants=network-online.target", "After=network-online.target"] * system,
        "StartLimitIntervalSec=0",
        "",
        "[Service]",
        *[f"User={job.system_user}"] * system,
        f"EnvironmentFile={variables}",
        f"ExecStart={' '.join(map(_systemd_word, words))}",
        "ExecReload=/bin/kill -HUP $MAINPID",
        "Restart=on-failure",
        "RestartSec=2",
        "KillMode=mixed",
        "",
        "[Install]",
        f"WantedBy={'multi-user' if system else 'default'}.target",
    ]
    assignments = (f"{name}={_systemd_value(value)}\n" for name, value in job.environment.items())
    files = {variables: "".join(assignments).encode(), unit: "\n".join([*lines, ""]).replace("%", "%%").encode()}
    scope = [] if system else ["--user"]
    systemctl = ["systemctl", *scope]
    advice = {
        "reload the config": shlex.join([*systemctl, "reload", _NAME]),
        "read its log": shlex.join(["journalctl", *scope, "-u", _NAME]),
    }
    if not system:
        advice["keep it running while you are logged out"] = "loginctl enable-linger"
    steps = [[*systemctl, "daemon-reload"], [*systemctl, "enable", _NAME], [*systemctl, "restart", _NAME]]
    return Plan(unit, files, steps, advice)


def _systemd_word(word: str) -> str:
    escaped = re.sub(r'[\\"\x00-\x1f]', lambda match: f"\\x{ord(match[0]):02x}", word)
    return f'"{escaped}"'


def _systemd_value(value: str) -> str:
    escaped = re.sub(r'([\\"`$])', r"\\\1", value)
    return f'"{escaped}"'


def _launchd(job: _Job) -> Plan:
    home = Path(f"~{job.system_user or ''}").expanduser()
    unit = (Path("/Library/LaunchDaemons") if job.system_user else home / "Library/LaunchAgents") / f"{_NAME}.plist"
    domain, log = "system" if job.system_user else f"gui/{os.getuid()}", str(home / "Library/Logs" / f"{_NAME}.log")
    keys = {
        "Label": _NAME,
        "ProgramArguments": job.argv,
        "EnvironmentVariables": job.environment,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ThrottleInterval": 2,
        "StandardOutPath": log,
        "StandardErrorPath": log,
        **({"UserName": job.system_user} if job.system_user else {}),
    }
    advice = {
        "reload the config": f"launchctl kill HUP {domain}/{_NAME}",
        "read its log": shlex.join(["tail", log]),
        "stop it, as you must before you install it again": f"launchctl bootout {domain}/{_NAME}",
    }
    return Plan(unit, {unit: plistlib.dumps(keys)}, [["launchctl", "bootstrap", domain, str(unit)]], advice)
