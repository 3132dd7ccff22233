"""A webhook receiver on loopback, which verifies requests with the spec's own library."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from standardwebhooks import Webhook

from tests.support.servers import eventually

# With these a server may reach a receiver, and tries again soon.
FLAGS = ("--webhook-allow", "127.0.0.1/32", "--webhook-retry", "0.02s")


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes
    at: float

    @property
    def id(self):
        return self.headers["webhook-id"]

    @property
    def json(self):
        return json.loads(self.body)

    def verify(self, secret):
        return Webhook(secret).verify(self.body, self.headers)


class Receiver(ThreadingHTTPServer):
    """Set `answer` to a function that gives a request's status and headers."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.answer = lambda request: (204, {})
        self.released = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    def hang(self, request):
        """An answer that comes only once `released` is set."""
        self.released.wait(60)
        return 204, {}

    def wait_for(self, count):
        eventually(lambda: len(self.requests) >= count)
        return list(self.requests)

    def handle_error(self, request, client_address):
        """A sender that is killed, or gives up, breaks its connection."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(request := Request(self.path, headers, body, time.monotonic()))
        status, headers = self.server.answer(request)
        text = b"no_such_channel" if status >= 400 else b""
        self.send_response(status)
        for name, value in {**headers, "content-length": len(text)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *_):
        pass
