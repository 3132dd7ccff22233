"""The work behind `runwatch demo --web`, which goes on until it is stopped."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from runwatch._client import Client
from runwatch._errors import Error
from runwatch.cli.demo import history, orders, workers
from runwatch.cli.demo.site import serve_site
from runwatch.testing import TemporaryServer


class _WebServer(TemporaryServer):
    # The demo's own receiver of webhooks is on loopback.
    _flags = ("--http-listen", "127.0.0.1:0", "--webhook-allow", "127.0.0.1/32")

    def read_url(self) -> str:
        return self._expect(r"http://[\d.:]+", "did not open its HTTP port")[0]


@contextmanager
def running_demo() -> Iterator[tuple[str, Client]]:
    """Gives the dashboard's URL, and a client of its server."""
    stopped = threading.Event()

    def repeat(step: Callable[[], None]) -> None:
        while not stopped.is_set():
            try:
                step()
            except Error:
                # A visitor may cancel or change anything, and the demo goes on.
                stopped.wait(1)
            except Exception:
                if not stopped.is_set():
                    raise

    with _WebServer() as server, server.client() as rw, serve_site() as site:
        url = server.read_url()
        history.record(rw)
        rw.create_webhook(f"{site}/hooks/alerts", types="operation.approval_requested")
        rw.create_webhook(f"{site}/hooks/billing", kinds="generation")
        orders.open_up(rw)
        steps = [partial(workers.work_once, rw, site, *worker) for worker in workers.WORKERS]
        for step in (*steps, partial(orders.top_up, rw)):
            threading.Thread(target=repeat, args=(step,), daemon=True).start()
        try:
            yield url, rw
        finally:
            stopped.set()
