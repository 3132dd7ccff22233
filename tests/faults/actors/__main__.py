"""One process of actors, each on a thread. Its orders are a line of JSON on standard input."""

import json
import os
import sys
import threading
import traceback
from functools import partial
from pathlib import Path
from random import Random

from tests.faults.actors import callers, work
from tests.faults.actors.watcher import WATCHES, Watcher
from tests.faults.actors.worker import Worker
from tests.faults.caller import Caller, Connections

_CALLERS = [
    *[callers.submit, callers.approve, callers.relay_many] * 2,
    callers.relay,
    callers.cancel,
    callers.keep_books,
    callers.read,
    callers.trespass,
]


def main(role, name, folder, addresses, tokens, seed, keep_events):
    # Or, on few cores, a server that is starting waits behind those who wait for it.
    os.nice(5)
    connections = Connections(Path(folder), name, addresses, tokens)
    names = (f"{name}.{thread}" for thread in range(100))
    people = (Caller(connections, name, Random(f"{seed}/{name}")) for name in names)
    if role == "workers":
        steps = [Worker(next(people), workspace).step for workspace in ["acme", *work.WORKSPACES]]
    else:
        steps = [partial(step, next(people)) for step in _CALLERS]
        steps += [Watcher(next(people), watch, keep_events).step for watch in WATCHES]
    for step in steps:
        threading.Thread(target=_repeat, args=(step,), daemon=True).start()
    # The pipe closes if the harness dies.
    sys.stdin.read()
    os._exit(0)


def _repeat(step):
    try:
        while True:
            step()
    except Exception:
        traceback.print_exc()
        os._exit(1)


main(**json.loads(sys.stdin.readline()))
