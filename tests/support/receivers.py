"""A webhook receiver on loopback, which verifies requests with the spec's own library."""

import json
import ssl
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from standardwebhooks import Webhook

from tests.support.servers import eventually

# With these a server may reach a receiver, and tries again soon.
FLAGS = ("--webhook-allow", "127.0.0.1/32", "--webhook-retry", "0.02s")


def certificate(path):
    """Writes a certificate for a server's SSL_CERT_FILE, and gives the `tls` of a receiver."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, year = x509.Name.from_rfc4514_string("CN=receiver"), timedelta(days=365)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - year, now + year)
        .add_extension(hosts, critical=False)
        .sign(key, SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    path.write_bytes(signed.public_bytes(Encoding.PEM) + private)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(path)
    return tls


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
    """Set `answer` to a function that gives a request's status and headers.

    It may instead give one of `broken_answers.ALL`. With `tls`, from `certificate`, it is HTTPS.
    """

    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            # Each handshake is left to its connection's thread.
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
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
        if callable(answer := self.server.answer(request)):
            self.close_connection = True
            answer(self.connection)
            return
        status, headers = answer
        text = b"no_such_channel" if status >= 400 else b""
        self.send_response(status)
        for name, value in {**headers, "content-length": len(text)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *_):
        pass
