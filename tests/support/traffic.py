"""Senders that keep posting through whatever happens to the gateway."""

import http.client
import itertools
import json
import sqlite3
import threading
from contextlib import closing

from tests.support.harness import request
from tests.support.process import wait_until

TOKEN = "the-owners-token"


class Traffic:
    """A context manager. Each message is offered to every URL until one accepts it."""

    def __init__(self, *urls):
        self.urls, self.accepted, self.refused = urls, {}, 0
        self._numbers, self._stopping = itertools.count(), threading.Event()
        self._senders = [threading.Thread(target=self._send) for _ in range(2)]

    def __enter__(self):
        for sender in self._senders:
            sender.start()
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        for sender in self._senders:
            sender.join()

    def wait_for_more(self):
        enough = len(self.accepted) + 20
        wait_until(lambda: len(self.accepted) >= enough)

    def _send(self):
        text = f"<load {next(self._numbers)}>"
        for url in itertools.cycle(self.urls):
            if self._stopping.wait(0.01):
                return
            try:
                status, body = request(url, "POST", "/v1/messages", {"source": "load", "id": text, "text": text}, TOKEN)
            except (OSError, http.client.HTTPException) as error:
                self.refused += isinstance(error, ConnectionRefusedError)
                continue
            if status == 202:
                self.accepted[text] = body["flowId"]
                text = f"<load {next(self._numbers)}>"

    def is_stored_once_in(self, store):
        with closing(sqlite3.connect(store)) as db:
            events = [json.loads(body) for (body,) in db.execute("SELECT body FROM events")]
        stored = [(e["payload"]["text"], e["flowId"]) for e in events if e["kind"] == "message.requested"]
        return sorted(each for each in stored if each[0] in self.accepted) == sorted(self.accepted.items())
