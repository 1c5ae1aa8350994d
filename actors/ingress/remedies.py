"""The code and the fix that `diagnose` gives to each trouble that an actor reports."""

import re

from protocols.deliveries import Fault
from protocols.reports import Finding
from protocols.verdicts import platform_name

MEND_MODEL = "Run `hushgate model check`; `driver.jsonl` in the data folder says when and why the agent failed."

_DEAF = re.compile(r"(?:cannot listen to|your answers on|connected to(?= \w+, but heard nothing)) (\w+)", re.IGNORECASE)
_UNDELIVERED = re.compile(r"cannot deliver to (\w+)", re.IGNORECASE)
_FIXES: dict[Fault | None, str] = {
    "unreachable": "This machine cannot reach {name}: check its network, DNS and any proxy.",
    "unknown": "{name}, or a proxy on the way, answers with errors or not at all. It usually passes by itself.",
    "throttled": "{name} has asked for a pause. It passes by itself; if it is frequent, quieten the loudest source.",
    "blocked": "{name} will take nothing until you mend what the error names. The next message that arrives clears it.",
    "rejected": "{name} works, but refuses this message. It is tried in ever plainer forms, and holds up no other.",
    None: "Check `platforms.{platform}` against the error.",
}
# Apprise does not say how one of its services failed.
_APPRISE = "Check that this machine can reach the service, and its address and key in `platforms.apprise.urls`."

# An actor words its own trouble. The first pattern that fits gives it a code and a fix.
_REMEDIES = [
    ("^the old config stays", "config", "Mend the file and reload it, or `hushgate rollback`."),
    (
        "another program listens",
        "duplicate-poller",
        "Stop the other program, or give each a bot of its own. If you know of none, the token has leaked: revoke it.",
    ),
    (
        "is wedged|is down: ",
        "actor-down",
        "The gateway's log has the cause. Its supervisor keeps trying to replace it.",
    ),
    (
        "^(ntfy|push): ",
        "failing-deliveries",
        "Check that the phone is subscribed and can reach `public_url`: `hushgate phone list` says when each was seen.",
    ),
    ("callbacks to", "failing-callbacks", "Check that the source's `callback_url` is up and answers with a 2xx."),
    ("triage", "triage-model", "Check `triage.model` and its server with `hushgate model check`."),
    ("no heartbeat|model is not working", "model-down", MEND_MODEL),
    ("tokens are spent", "token-spend", "Raise `agent.daily_tokens`, or wait for midnight."),
    (
        "watchdog_url",
        "watchdog",
        "Check the address: until a ping gets through, the watchdog takes the gateway for dead.",
    ),
    (r"\.rejected", "spool", "Read each of those files, send what it says again, and delete it."),
    ("is the standby", "standby", "None, if that is as it should be. Run `hushgate diagnose` on the owner too."),
    ("redis|the bridge", "redis", "Check the server at `redis.url`, its password and its settings."),
    ("disk", "disk", "Free some space, lower `retention_days`, or move `data_dir`."),
]


def remedied(what: str, fault: Fault | None = None) -> Finding:
    """`fault` is how a platform fails, if the actor says."""
    if deaf := _DEAF.search(what):
        return Finding("deaf-listener", what, _mend_listener(deaf[1], fault))
    if undelivered := _UNDELIVERED.search(what):
        return Finding("failing-deliveries", what, mend_platform(undelivered[1], fault))
    for pattern, code, fix in _REMEDIES:
        if re.search(pattern, what, re.IGNORECASE):
            return Finding(code, what, fix)
    return Finding("trouble", what, "See `hushgate dump` and the gateway's log; `hushgate restart` loses nothing.")


def mend_platform(platform: str, fault: Fault | None) -> str:
    vague = platform == "apprise" and fault == "unknown"
    fix = _APPRISE if vague else _FIXES[fault].format(name=platform_name(platform), platform=platform)
    return f"{fix} Nothing is lost meanwhile. With a second platform in `deliver_to`, messages move there."


def _mend_listener(platform: str, fault: Fault | None) -> str:
    name = platform_name(platform)
    if fault == "blocked":
        fix = f"Mend what the error names; then `hushgate restart {platform}-listener`, or wait five minutes."
    else:
        fix = f"Check that this machine can reach {name}, and that {name} is up. The listener keeps trying by itself."
    return f"{fix} Until then, answer with `hushgate open`."
