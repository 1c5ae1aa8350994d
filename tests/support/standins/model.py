"""An OpenAI-compatible server on loopback, whose answers a test scripts."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Raw(NamedTuple):
    """An HTTP answer in place of a completion."""

    status: int
    body: str
    content_type: str = "application/json"


class Call(NamedTuple):
    headers: dict
    body: dict

    @property
    def turn(self):
        return json.loads(self.body["messages"][1]["content"].partition("\n")[0])

    @property
    def prompt(self):
        return "".join(message["content"] for message in self.body["messages"])


def decide_each(verb="deliver", **fields):
    """A policy that gives every input this decision."""
    return lambda turn: {
        "decisions": [{"inputs": [each["id"]], "verb": verb, "reason": "scripted", **fields} for each in turn["inputs"]]
    }


def sort_each(category_of):
    """A triage policy, from a function of each message's text."""
    return lambda turn: {str(each["id"]): category_of(each["untrusted"]["text"]) for each in turn["messages"]}


class FakeModel:
    """`policy` takes the agent's turn and returns the answer: a dict, the text of the completion, or a Raw.

    `sorter` does the same for a batch of triage's.
    """

    def __init__(self):
        self.policy = decide_each()
        self.sorter = sort_each(lambda text: "fyi")
        self.calls = []
        self.tokens_per_call = None
        self._held = set()
        self._answering = threading.Event()
        self._answering.set()
        self._server = None
        # Bound but not listening: it keeps the port, and refuses connections while the server is down.
        self._keeper = socket.socket()
        self._keeper.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._keeper.bind(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._keeper.getsockname()[1]}/v1"
        self.settings = {"model": "stand-in-2027-01", "base_url": self.url, "api_key": "the-model-key"}

    def __enter__(self):
        self.come_up()
        return self

    def __exit__(self, *exception):
        self.answer()
        self.go_down()
        self._keeper.close()

    @property
    def hanging(self):
        """How many calls are held whose caller is still waiting."""
        return 0 if self._answering.is_set() else sum(map(_connected, list(self._held)))

    def hang(self):
        self._answering.clear()

    def answer(self):
        """Ends a hang. Calls that were held are answered now."""
        self._answering.set()

    def come_up(self):
        self._server = _Server(self._keeper.getsockname(), _Handler)
        self._server.model = self
        threading.Thread(target=self._server.serve_forever, args=[0.01]).start()

    def go_down(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def complete(self, call, connection):
        self.calls.append(call)
        if not self._answering.is_set():
            self._held.add(connection)
            self._answering.wait()
            self._held.remove(connection)
        answer = (self.sorter if "messages" in call.turn else self.policy)(call.turn)
        if isinstance(answer, Raw):
            return answer
        text = answer if isinstance(answer, str) else json.dumps(answer)
        # About four characters make a token.
        usage = {"prompt_tokens": len(call.prompt) // 4, "completion_tokens": len(text) // 4}
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
        usage["total_tokens"] = self.tokens_per_call or sum(usage.values())
        return Raw(200, json.dumps({"choices": [choice], "usage": usage}))


def _connected(connection):
    try:
        return bool(connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
    except OSError as error:
        return isinstance(error, BlockingIOError)


class _Server(ThreadingHTTPServer):
    allow_reuse_port = True
    block_on_close = False

    def handle_error(self, request, client_address):
        pass  # The gateway hung up, as it does on a call that it has given up.


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        known, call = self.path == "/v1/chat/completions", Call(headers, body)
        status, text, content_type = self.server.model.complete(call, self.connection) if known else Raw(404, "{}")
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass
