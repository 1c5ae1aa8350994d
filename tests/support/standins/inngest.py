"""Inngest's event API on loopback: it takes an array of events at any path."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class FakeInngest(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status, self.refused, self.events, self.paths = 200, 0, [], set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        events, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.status
        self.server.paths.add(self.path)
        if status == 200:
            self.server.events += events
        else:
            self.server.refused += 1
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps({"ids": [each["id"] for each in events], "status": status}).encode())

    def log_message(self, *arguments):
        pass
