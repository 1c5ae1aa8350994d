"""Checks the gateway after a takeover or rollback: posts one silent message, and waits until a platform has it."""

import os
import time
from typing import Any

import msgspec

from config.state.folder import DataFolder
from hushgate.client import Client, Down, Failure
from protocols.record import GATEWAY
from protocols.reports import Status

_PATIENCE_SECONDS = 60


def probe(folder: DataFolder) -> str:
    """Returns what it showed, or raises Failure."""
    id_ = f"probe-{os.urandom(8).hex()}"
    text = "Probe after a cutover: messages arrive."
    # Progress is sent at once and with no sound, whatever the hour and whoever judges.
    body = msgspec.json.encode({"source": GATEWAY, "id": id_, "topic": id_, "kind": "progress", "text": text})
    deadline, why = time.monotonic() + _PATIENCE_SECONDS, "no gateway is running"
    while time.monotonic() < deadline:
        try:
            if running := folder.running():
                return _look(Client((running.url,), folder.token()), body)
        except Down as down:
            why = str(down)
        time.sleep(0.1)
    raise Failure(f"the probe failed: {why}")


def _look(client: Client, body: bytes) -> str:
    """Raises Down until the message has arrived. Its id makes it one message however often this is called."""
    status = client.call("GET", "/v1/status", Status)
    if status.standby and not any(problem.serious for problem in status.problems):
        return f"the probe passed: {status.standby}"
    flow = client.call("POST", "/v1/messages", dict[str, str], body)["flowId"]
    for event in client.call("GET", f"/v1/flows/{flow}", dict[str, Any])["events"]:
        if event["kind"] == "delivery.confirmed":
            return f"the probe passed: a message reached {event['payload']['platform']}"
    raise Down(status.problems[0].what if status.problems else f"flow {flow} has not arrived")
