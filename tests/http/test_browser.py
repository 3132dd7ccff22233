"""EventSource and fetch in a real browser."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.client.piped import Piped
from tests.lifecycle import work as w
from tests.support.api import Api
from tests.support.docs import ROOT
from tests.support.servers import clean_environment, free_port

pytestmark = pytest.mark.slow

LISTEN = """url => {
  window.heard = [];
  window.source = new EventSource(url);
  source.onmessage = ({data}) => heard.push(JSON.parse(data).operation.progress?.current ?? "-");
  source.addEventListener("done", () => heard.push("done"));
  source.addEventListener("refusal", ({data}) => heard.push(JSON.parse(data).reason));
}"""
CLOSED = "() => source.readyState === EventSource.CLOSED"


class _Blank(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<title>Shop</title>")


@pytest.fixture
def origin(page):
    """Another site, at which the page stands."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Blank) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            page.goto(url := f"http://localhost:{server.server_port}")
            yield url
        finally:
            server.shutdown()


def test_eventsource_misses_and_repeats_nothing_across_restarts(start_site, page, origin):
    site = start_site("--http-origin", origin)
    with Api(site.address, token=site.issue()) as api:
        api.create("a")
        ticket = api.CreateTicket(ids=["a"]).ticket
        page.evaluate(LISTEN, f"{site.url}/events?until_done=true&ticket={ticket}")
        for step, stop in enumerate([site.stop, site.kill], 1):
            page.wait_for_function(f"heard.includes('{step - 1 or '-'}')")
            stop()
            # The change is made where the browser cannot see it.
            aside = start_site()
            with Api(aside.address, token=aside.issue()) as other:
                other.report("a", {"progress": {"current": step}})
            aside.kill()
            site.start()
        api.report("a", {"progress": {"current": 3}}, w.SUCCEED)
        page.wait_for_function(CLOSED)
        assert page.evaluate("heard") == ["-", "SHUTTING_DOWN", "1", "2", "3", "done"]

        ticket = api.CreateTicket(account="b", ttl={"seconds": 1}).ticket
        page.evaluate(LISTEN, f"{site.url}/events?ticket={ticket}")
        page.wait_for_function(CLOSED)
        assert page.evaluate("heard") == ["BAD_TOKEN"]

        get = """async ([url, ticket]) => {
          const headers = {"content-type": "application/json", authorization: `Bearer ${ticket}`};
          const answer = await fetch(url, {method: "POST", headers, body: '{"id": "a"}'});
          return answer.headers.get("runwatch-reason");
        }"""
        url = f"{site.url}/runwatch.v1.StatusService/Get"
        assert page.evaluate(get, [url, api.CreateTicket(ids=["b"]).ticket]) == "NOT_FOUND"


def test_another_sites_page_can_neither_read_nor_change_a_server_without_tokens(
    open_site, workspace, page, origin
):
    attempts = """([url, workspace]) => Promise.all(
      [["cors", "application/json"], ["no-cors", "application/json"], ["no-cors", "text/plain"]]
      .map(([mode, type]) => fetch(`${url}/runwatch.v1.WorkerService/Create`, {
        method: "POST", mode, headers: {"content-type": type},
        body: JSON.stringify({spec: {}, scope: {workspace}}),
      }).then(answer => answer.type, () => "blocked")))"""
    with Api(open_site.address, workspace) as api:
        api.create("secret")
        assert page.evaluate(attempts, [open_site.url, workspace]) == [
            "blocked",
            "opaque",
            "opaque",
        ]
        page.evaluate(LISTEN, f"{open_site.url}/events?workspace={workspace}")
        page.wait_for_function(CLOSED)
        assert page.evaluate("heard") == []
        assert len(api.list()) == 1


def test_the_example_shop_shows_one_story_of_an_order_across_a_redeployment(start_site, page):
    shop, port = ROOT / "docs/examples/shop.py", free_port()
    assert len(shop.read_text().splitlines()) < 60
    site = start_site("--http-origin", origin := f"http://127.0.0.1:{port}")
    variables = clean_environment(RUNWATCH_ADDRESS=site.address, RUNWATCH_TOKEN=site.issue())
    command = [sys.executable, shop, str(port), site.url]
    with Piped(command, variables) as program:
        assert origin in program.stdout.readline()
        page.goto(origin)
        page.click("button")
        page.wait_for_function("document.querySelector('progress')?.value % 10 > 0")
        assert page.inner_text("output") == "STATE_RUNNING"
        page.wait_for_selector("#story:has-text('Weigh')")
        program.terminate()
        page.wait_for_selector("output:text('STATE_QUEUED')")
        assert program.wait(30) == 0
    with Piped(command, variables):
        page.wait_for_selector("output:text('STATE_SUCCEEDED')")
        page.wait_for_function("text.readyState === EventSource.CLOSED")
        story = page.inner_text("#story").split()
        assert (story[0], len(story), story[-1]) == ("Weigh...", 10, "box...")
        assert page.evaluate("document.querySelector('progress').position") == 1
        assert variables["RUNWATCH_TOKEN"] not in page.content()
