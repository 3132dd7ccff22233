"""A shop whose page shows an order being made. Usage: python shop.py PORT RUNWATCH_HTTP_URL"""

import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import runwatch

PAGE = """<progress max="10" value="0"></progress> <output></output> <p id="story"></p><script>
const [url, id, ticket] = ["%s", "%s", "%s"];
new EventSource(`${url}/events?until_done=true&ticket=${ticket}`).onmessage = ({data}) => {
  const {state, progress} = JSON.parse(data).operation;
  document.querySelector("progress").value = progress?.current ?? 0;
  document.querySelector("output").value = state;
};
const text = new EventSource(`${url}/output?id=${id}&follow=true&ticket=${ticket}`);
text.onmessage = ({data}) => story.append(JSON.parse(data).text);
// Another worker has taken the order over, and tells its story from the beginning.
text.addEventListener("restart", () => story.replaceChildren());
</script>"""
STEPS = ["Weigh", "sift", "whisk", "fold", "pour", "bake", "cool", "fill", "ice", "box"]
rw = runwatch.Client()


class Shop(BaseHTTPRequestHandler):
    def do_GET(self, page: str = '<form method="post"><button>Order</button></form>') -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(page.encode())))
        self.end_headers()
        self.wfile.write(page.encode())

    def do_POST(self) -> None:
        order = rw.create_run("cake")
        # The ticket shows this one order, and the shop's own token stays here.
        self.do_GET(PAGE % (sys.argv[2], order.id, rw.ticket(order.id, streams="story")))


# With no drain, a shop that is stopped puts its orders back into the queue at once.
@rw.worker("cake", concurrency=8, drain=0)
def bake(order: runwatch.Claim) -> None:
    for done, step in enumerate(STEPS, 1):
        time.sleep(0.3)
        order.raise_if_stopped()
        order.write(f"{step}... ", stream="story")
        order.progress(done, len(STEPS))


with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Shop) as server:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"The shop is at http://127.0.0.1:{server.server_port}", flush=True)
    bake.serve()
