"""The world outside the demo, on loopback: a store of images, and receivers of webhooks."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def _landscape(seed: str) -> str:
    dice = random.Random(seed)
    hue = dice.randrange(360)
    shapes = [
        f'<rect width="100" height="100" fill="hsl({hue} 70% 82%)"/>',
        f'<circle cx="{dice.randint(20, 80)}" cy="{dice.randint(22, 40)}" r="11" fill="#fffbe8"/>',
    ]
    for layer in range(4):
        a, b, c, d = (50 + 12 * layer + dice.randint(-13, 9) for _ in range(4))
        colour = f"hsl({hue + 14 * layer} 45% {66 - 14 * layer}%)"
        shapes.append(f'<path d="M0 {a}C35 {b - 14} 60 {c + 10} 100 {d}V100H0" fill="{colour}"/>')
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 100 100">{"".join(shapes)}</svg>'


class _Handler(BaseHTTPRequestHandler):
    first_alert = threading.Lock()

    def do_GET(self) -> None:
        self._answer(200, _landscape(self.path).encode())

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        # One refusal for good leaves a visitor a failed delivery to send again.
        gone = self.path.endswith("alerts") and self.first_alert.acquire(blocking=False)
        self._answer(410 if gone else 200, b"")

    def _answer(self, status: int, image: bytes) -> None:
        self.send_response(status)
        self.send_header("content-type", "image/svg+xml")
        self.send_header("content-length", str(len(image)))
        self.end_headers()
        self.wfile.write(image)

    def log_message(self, format: str, *args: object) -> None:
        pass


class _Server(ThreadingHTTPServer):
    def handle_error(self, request: object, client_address: object) -> None:
        """A browser that leaves a page drops its connections, which is nothing to print."""


@contextmanager
def serve_site() -> Iterator[str]:
    """Gives its URL."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
