"""A temporary server for tests and the demo: `python -m runwatch_server.temporary`.

It serves a new SQLite database on a free loopback port. For each line "advance SECONDS" on its
standard input it moves its clock and prints "ok". When that input closes, as it does when the
parent dies, the server stops and removes its database.

With `--http-listen HOST:PORT` it serves HTTP too, and its second line of output ends with the URL.
"""

import argparse
import asyncio
import io
import sys
import tempfile
import threading
from itertools import chain
from pathlib import Path

from runwatch_server import app
from runwatch_server.common.times import SECOND
from runwatch_server.kernel.store import Store
from runwatch_server.kernel.writes.maintenance import FireTimers, advance_clock
from runwatch_server.settings import Settings


async def _advance_on_request(store: Store) -> None:
    lines: asyncio.Queue[str] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def relay() -> None:
        # Buffered input would hold a lock that Python needs in order to exit on a signal.
        for line in chain(io.FileIO(sys.stdin.fileno(), closefd=False), [b""]):
            loop.call_soon_threadsafe(lines.put_nowait, line.decode())

    threading.Thread(target=relay, daemon=True).start()
    while line := await lines.get():
        await store.write(advance_clock(round(float(line.removeprefix("advance")) * SECOND)))
        while await store.write(FireTimers()) == 0:
            pass
        print("ok", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--http-listen", metavar="HOST:PORT")
    parser.add_argument("--webhook-allow", metavar="CIDR", action="append", default=[])
    flags = vars(parser.parse_args())
    with tempfile.TemporaryDirectory(prefix="runwatch-") as folder:
        db = str(Path(folder, "runwatch.db"))
        app.serve(Settings(listen="127.0.0.1:0", db=db, **flags), _advance_on_request)


if __name__ == "__main__":
    main()
