"""`hushgate send`."""

import json
import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from typer import Argument, Option

from config import loader
from hushgate.client import Client, Down, Failure, Form, Target
from hushgate.commands import options
from hushgate.output import print_json, say, warn
from protocols import intake
from protocols.encoding import decode_text
from protocols.files import MAX_FILE_BYTES, MAX_FILES, TOO_LARGE, file_name

_PATIENCE_SECONDS = 1.0
Title = Annotated[str | None, Option(help="Shown above the text.")]
Link = Annotated[str | None, Option(metavar="URL", help="Shown below the text.")]
Labels = Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="For rules to match. Give it once for each.")]


def send(
    text: Annotated[str | None, Argument(help="The message. Default: standard input.")] = None,
    source: Annotated[str, Option(help="Who is sending.")] = "cli",
    id_: Annotated[str | None, Option("--id", help="Sending the same id again does nothing.")] = None,
    title: Title = None,
    link: Link = None,
    severity: Annotated[str | None, Option(help="low, normal, high or critical.")] = None,
    kind: Annotated[str | None, Option(help="alert, ask, receipt, digest or progress.")] = None,
    topic: Annotated[str | None, Option(help="Progress on one topic edits one message.")] = None,
    choice: Annotated[list[str] | None, Option(help="Give it once for each choice.")] = None,
    expires_at: Annotated[str | None, Option(help="An RFC 3339 time, or a delay like 2h.")] = None,
    not_before: Annotated[str | None, Option(help="An RFC 3339 time, or a delay like 2h.")] = None,
    anomaly_id: Annotated[str | None, Option(help="The condition's name: makes it an incident.")] = None,
    state: Annotated[str | None, Option(help="open, changed or resolved.")] = None,
    observed_at: Annotated[str | None, Option(help="An RFC 3339 time.")] = None,
    evidence: Annotated[str | None, Option(help="A JSON object of facts.")] = None,
    label: Labels = None,
    file: Annotated[
        list[Path] | None, Option(readable=False, help="A picture or other file. Give it once for each.")
    ] = None,
    config: options.Config = None,
    url: options.Url = None,
    token: options.Token = None,
    as_json: options.Json = False,
) -> None:
    """Send a message, and print what was decided. If the local gateway is down, it waits in the spool."""
    files, left_out = _read_files(file or [])
    text = read_text(text)
    if file and not text.strip():
        text = ", ".join(file_name(path.name) for path in file[:MAX_FILES])
    noted = "\n".join([text, *(f"📎 {each}" for each in left_out)])
    body = encode(
        text=noted if len(noted.encode(errors="replace")) <= intake.MAX_TEXT_BYTES else text,
        source=source,
        id=(id_ := id_ or new_id()),
        title=title,
        url=link,
        severity=severity,
        kind=kind,
        topic=topic,
        choices=choice,
        labels=read_labels(label),
        expiresAt=_time("--expires-at", expires_at),
        notBefore=_time("--not-before", not_before),
        evidence=_evidence(_given(anomalyId=anomaly_id, state=state, observedAt=observed_at), evidence),
    )
    sent = submit(Target(config, url, token), body, files)
    if as_json:
        print_json({"flowId": sent.flow, "spooled": sent.flow is None, "id": id_, "decisions": sent.decisions})
    else:
        say(str(sent))
    if left_out:
        raise Failure(f"the text was accepted, but {'; '.join(left_out)}")


def _read_files(paths: list[Path]) -> tuple[list[tuple[str, bytes]], list[str]]:
    """Their names and contents, and what to say of those that cannot go. The alert matters more than its log."""
    files, left_out = [], []
    for path in paths[:MAX_FILES]:
        try:
            with path.open("rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
            why = TOO_LARGE if len(content) > MAX_FILE_BYTES else None
        except OSError as error:
            why = f"it cannot be read ({error.strerror})"
        if why:
            left_out.append(f"{file_name(path.name)} did not come: {why}")
        else:
            files.append((file_name(path.name), content))
    if len(paths) > MAX_FILES:
        left_out.append(f"{len(paths) - MAX_FILES} more did not come: a message may have {MAX_FILES} files")
    return files, left_out


class Sent(NamedTuple):
    flow: str | None
    """None if it was spooled."""
    decisions: list[dict[str, Any]]
    why_spooled: str = ""

    def __str__(self) -> str:
        if self.flow is None:
            return f"spooled, and not sent until a gateway takes it in: {self.why_spooled}"
        lines = [f"{decision['verb']}: {decision['reason']}" for decision in self.decisions]
        return "\n".join([f"flow {self.flow}", *(lines or ["stored, and not decided yet"])])


def new_id() -> str:
    return os.urandom(16).hex()


def encode(**fields: object) -> bytes:
    """Checked here too, so that what the gateway would refuse is never spooled or waited on."""
    body = json.dumps(_given(**fields), ensure_ascii=False).encode(errors="replace")
    intake.read_request(body)
    return body


def post(client: Client, body: bytes | Form) -> str:
    return client.call("POST", "/v1/messages", dict[str, str], body)["flowId"]


def submit(target: Target, body: bytes, files: Sequence[tuple[str, bytes]] = ()) -> Sent:
    try:
        client = target.client()
        flow = post(client, Form(body, files) if files else body)
    except Down as down:
        if target.url:
            raise
        try:
            (folder := target.folder()).add_to_spool(body, files)
        except OSError as error:
            raise Failure(f"not sent ({down}), and not spooled ({error})") from None
        if not (folder.store.exists() or loader.names_data_dir(loader.find(target.config))):
            # Cron and MCP clients strip the environment, so this default may not be the gateway's folder at all.
            raise Failure(
                f"not sent: no gateway has run on {folder.path}, and nothing will read the message until one does. "
                "If yours keeps its data elsewhere, give --config with a file that sets `data_dir`; "
                "for an agent, `hushgate mcp --print` shows the settings"
            ) from None
        warn(f"hushgate: {down}")
        return Sent(None, [], str(down))
    return Sent(flow, _decisions(client, flow))


def _given(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def read_text(text: str | None) -> str:
    if text not in (None, "-"):
        return text or ""
    if text is None and sys.stdin.isatty():
        raise Failure("give the text as an argument, or on standard input")
    # Over the limit even at four bytes to a letter, so that too much is refused and never cut.
    return decode_text(sys.stdin.buffer.read(4 * intake.MAX_TEXT_BYTES + 8))


def read_labels(written: list[str] | None) -> dict[str, str] | None:
    labels: dict[str, str] = {}
    for each in written or ():
        name, equals, value = map(str.strip, each.partition("="))
        if not (name and equals):
            raise Failure(f"--label takes NAME=VALUE, like host=db1, and not {each!r}")
        if labels.setdefault(name, value) != value:
            raise Failure(f"--label {name} is given two values")
    return labels or None


def _time(flag: str, written: str | None) -> str | None:
    if written is None:
        return None
    from datetime import UTC, datetime

    from config.values import Duration

    with suppress(ValueError):
        return (datetime.now(UTC) + Duration.parse(written).length).isoformat()
    try:
        msgspec.convert(written, datetime)
    except msgspec.ValidationError:
        raise Failure(f"{flag} takes a delay like 2h, or a time like 2027-01-04T09:00:00Z") from None
    return written


def _evidence(observation: dict[str, Any], written: str | None) -> dict[str, Any] | None:
    try:
        facts = None if written is None else json.loads(written)
    except (ValueError, RecursionError) as error:
        raise Failure(f"--evidence is not JSON: {error}") from None
    if "anomalyId" in observation:
        return observation | _given(evidence=facts)
    if observation:
        raise Failure("--state and --observed-at need --anomaly-id")
    return facts


def _decisions(client: Client, flow: str) -> list[dict[str, Any]]:
    """The message is safe by now, so trouble in reading it back is no failure."""
    decisions: list[dict[str, Any]] = []
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with suppress(Failure):
        while time.monotonic() < deadline:
            events = client.call("GET", f"/v1/flows/{flow}", dict[str, Any], timeout=1)["events"]
            inputs = {e["sequence"] for e in events if e["kind"] in ("message.requested", "incident.notice")}
            receipts = [e["payload"] for e in events if e["kind"] == "gateway.decision.recorded"]
            decisions = [receipt for receipt in receipts if inputs.intersection(receipt.get("inputs", ()))]
            if inputs <= {input_ for decision in decisions for input_ in decision["inputs"]}:
                break
            time.sleep(0.005)
    return decisions
