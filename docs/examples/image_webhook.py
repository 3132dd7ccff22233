"""Relays an image provider's webhooks. It keeps no state: duplicates and latecomers are harmless.

Usage: python image_webhook.py PORT

The provider posts {"task": ID, "index": N, "url": URL} or {"task": ID, "index": N, "error": TEXT}.
A real handler first verifies the provider's signature.
"""

import json
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import runwatch

# The provider repeats a webhook that fails, so do not keep it waiting for long.
rw = runwatch.Client(retry_for=5)


def relay(body: bytes) -> HTTPStatus:
    try:
        news = json.loads(body)
        task = rw.reporter(news["task"])
        if "error" in news:
            task.failed_image(news["index"], "provider_error", news["error"])
        else:
            task.image(news["index"], news["url"], sha256=news.get("sha256", ""))
    except (ValueError, KeyError, TypeError, runwatch.InvalidField, runwatch.LimitExceeded):
        return HTTPStatus.BAD_REQUEST
    except runwatch.NotFound:
        return HTTPStatus.NOT_FOUND
    except runwatch.CallError as error:
        print(error, file=sys.stderr)
        return HTTPStatus.SERVICE_UNAVAILABLE
    return HTTPStatus.NO_CONTENT


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.send_response(relay(self.rfile.read(int(self.headers.get("Content-Length", 0)))))
        self.end_headers()


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler) as server:
        print(f"listening on port {server.server_port}", flush=True)
        server.serve_forever()
