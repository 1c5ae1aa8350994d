"""Writes format_1.sql.gz: a store as version 0.1.0 leaves it, with work of every kind under way.

Run it on a checkout of that version: `cd CHECKOUT && PYTHONPATH=.:tests python THIS_FILE`. The dump also has a table
`phone`, which is no part of the store: the messages that the owner's Telegram showed at the time.
"""

import gzip
import json
import sqlite3
from contextlib import closing
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from actors.kit.clock import SimulatedClock
from alerting import alert
from chats import Listening
from harness import START, load_settings, observation
from judging import LONG_LEASE
from standins.telegram import FakeTelegram

from protocols.events import Draft, Origin, new_flow_id
from protocols.messages import Evidence, Message
from stream.store import Commit, Store, Tenure

MINUTE, HOUR = 60, 3600


def live(gateway, clock, telegram):
    def send(text, source, **fields):
        post({"source": source, "text": text, **fields})

    def post(body):
        gateway.send(body)
        gateway.advance(3)

    def wait_until(day, hour, minute=0):
        gateway.advance((START.replace(day=day, hour=hour, minute=minute) - clock.now()).total_seconds())

    send("old news", "cron")
    post(observation("raid", severity="high", text="the array is degraded"))
    gateway.request("POST", "/v1/incidents/actions", {"source": "monitor", "anomalyId": "raid", "action": "ack"})
    wait_until(6, 9)
    # These are in the snapshot that the next pruning takes.
    send("Deploy the release?", "deploy", kind="ask", choices=["yes", "no"])
    send("renew the domain", "calendar", notBefore=START.replace(day=8, hour=9).isoformat())
    wait_until(7, 15)
    for _ in range(4):
        for state in ("open", "resolved"):
            post(observation("link", state, "high", source="network", text=f"the link is {state}"))
            gateway.advance(40 * MINUTE)
    post(observation("link", severity="high", source="network", text="the link is down for good"))
    send("the backup went well", "backup", severity="low")
    wait_until(7, 21, 58)
    for _ in range(3):
        alerts = [alert(name, clock.now(), ends_in=24 * HOUR) for name in ("DiskFull", "HighLoad")]
        assert gateway.request("POST", "/api/v2/alerts", alerts).status == 200
        gateway.advance(10)
    for number in range(6):
        send(f"build {number} failed", "builds")
    wait_until(7, 22, 1)
    send("a parcel is on its way", "post")
    telegram.inject("500", times=100, method="sendMessage")
    send("the cellar is flooding", "house", severity="critical")


def main():
    clock = SimulatedClock(START)
    with TemporaryDirectory() as folder, FakeTelegram(clock.monotonic, lambda: clock.now().timestamp()) as telegram:
        settings = load_settings(
            Path(folder),
            platforms={"telegram": telegram.settings},
            quiet_hours="22:00-07:00",
            retention_days=1,
            heartbeat=LONG_LEASE,
        )
        with Listening(settings, clock, [telegram]) as gateway:
            live(gateway, clock, telegram)
        with closing(Store(Path(folder, "data/stream.sqlite"))) as store:
            undecided = [Message("the door is open"), Message("the fan has stopped", evidence=Evidence("fan"))]
            drafts = [Draft("sensors", new_flow_id(), message) for message in undecided]
            commit = Commit(drafts, Origin("/v1/messages", "owner", "127.0.0.1"), Tenure("ingress"))
            store.append([commit], clock.now() + timedelta(seconds=1))
            dump(store.db, telegram.messages)


def dump(db: sqlite3.Connection, messages):
    db.execute("CREATE TABLE phone (message TEXT)")
    db.executemany("INSERT INTO phone VALUES (?)", [[json.dumps(asdict(message))] for message in messages])
    marks = [(name, *db.execute(f"PRAGMA {name}").fetchone()) for name in ("application_id", "user_version")]
    lines = [*db.iterdump(), *(f"PRAGMA {name} = {value};" for name, value in marks)]
    Path(__file__).with_name("format_1.sql.gz").write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))


if __name__ == "__main__":
    main()
