"""A shop whose page shows an order's progress. Usage: python shop.py PORT RUNWATCH_HTTP_URL"""

import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import runwatch

PAGE = """<progress max="10" value="0"></progress> <output></output><script>
new EventSource("%s/events?until_done=true&ticket=%s").onmessage = ({data}) => {
  const {state, progress} = JSON.parse(data).operation;
  document.querySelector("progress").value = progress?.current ?? 0;
  document.querySelector("output").value = state;
};</script>"""
rw = runwatch.Client()


class Shop(BaseHTTPRequestHandler):
    def do_GET(self, page: str = '<form method="post"><button>Order</button></form>') -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(page.encode())))
        self.end_headers()
        self.wfile.write(page.encode())

    def do_POST(self) -> None:
        # A real shop would create the order here, and leave the baking to a worker.
        with rw.track("cake") as order:
            # The ticket shows this one order, and the shop's own token stays here.
            self.do_GET(PAGE % (sys.argv[2], rw.ticket(order.id)))
            for step in range(1, 11):
                time.sleep(0.3)
                order.progress(step, 10)


with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Shop) as server:
    print(f"The shop is at http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
