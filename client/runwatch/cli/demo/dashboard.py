"""`runwatch demo --web`: the story in the dashboard, with a past, until it is stopped."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from runwatch import Client
from runwatch._transport.runtime import longest_sleep
from runwatch.cli.demo import history, story
from runwatch.cli.demo.site import serve_site
from runwatch.cli.demo.workers import Settings
from runwatch.cli.views.output import say
from runwatch.testing import TemporaryServer


class _WebServer(TemporaryServer):
    # The demo's own receiver of webhooks is on loopback.
    _flags = ("--http-listen", "127.0.0.1:0", "--webhook-allow", "127.0.0.1/32")

    def read_url(self) -> str:
        return self._expect(r"http://[\d.:]+", "did not open its HTTP port")[0]


@contextmanager
def running_demo() -> Iterator[tuple[str, Client]]:
    """Gives the dashboard's URL, and a client of its server."""
    with _WebServer() as server, server.client() as rw, serve_site() as site:
        url = server.read_url()
        history.record(rw)
        rw.create_webhook(f"{site}/hooks/alerts", types="operation.approval_requested")
        rw.create_webhook(f"{site}/hooks/billing", kinds="generation")
        with story.running(rw, Settings(image_site=site)):
            yield url, rw


def serve() -> None:
    with running_demo() as (url, _):
        say(f"The dashboard is at {url}/")
        say("Approve, cancel or rerun whatever you like. Ctrl-C ends the demo.")
        while True:
            time.sleep(longest_sleep())
