"""One process of actors, each on a thread. Its orders are a line of JSON on standard input."""

import json
import os
import sys
import threading
import time
import traceback
from functools import partial
from pathlib import Path
from random import Random

from tests.faults.actors import (
    accounts,
    books,
    callers,
    client,
    output,
    purges,
    sessions,
    stopping,
    sweeps,
    trees,
    watcher,
    work,
)
from tests.faults.actors.worker import Worker
from tests.faults.caller import Caller, Connections

_CALLERS = [
    *[callers.submit, callers.approve, callers.relay_many, sweeps.sweep] * 2,
    *[books.keep_books, books.correct, output.chatter, output.follow] * 2,
    *[trees.grow, trees.grow, trees.grow_wide, trees.prune, trees.watch],
    *[accounts.serve_a_customer] * 2,
    callers.relay,
    callers.cancel,
    callers.read,
    callers.trespass,
    sessions.lose_and_fall_silent,
]
_PURGERS = [purges.purge_finished_work, purges.erase_a_customer]
_WAITS = [client.wait, client.wait, client.wait_for_group]
# How long the actors get to finish their steps, once they are told to stop.
_PATIENCE = 60

_stopping = threading.Event()


def main(role, name, folder, addresses, tokens, seed, keep_events):
    # Or, on few cores, a server that is starting waits behind those who wait for it.
    os.nice(5)
    connections = Connections(Path(folder), name, addresses, tokens)
    names = (f"{name}.{thread}" for thread in range(100))
    people = (Caller(connections, name, Random(f"{seed}/{name}")) for name in names)
    # A purge takes many commits, one after another.
    patient = (Caller(connections, name, Random(f"{seed}/{name}"), 30) for name in names)
    match role:
        case "workers":
            steps = [Worker(next(people), name).step for name in work.WORKSPACES]
            in_session = sessions.SessionWorker(next(people), next(people), "acme")
            steps += [in_session.step, in_session.listen]
            steps += [partial(step, next(people)) for step in (stopping.overrun, stopping.stall)]
        case "callers":
            steps = [partial(step, next(people)) for step in _CALLERS]
            steps += [partial(step, next(patient)) for step in _PURGERS]
            steps.append(partial(books.report_on_the_past, next(people), []))
            steps += [watcher.Watcher(next(people), w, keep_events).step for w in watcher.WATCHES]
        case "client waits":
            real = client.connect(connections.recorder, addresses, tokens)
            steps = [partial(step, real, connections.recorder, next(people)) for step in _WAITS]
        case "client worker":
            threading.Thread(target=_obey, args=([],), daemon=True).start()
            # It needs the main thread for its handler of SIGTERM.
            client.serve(
                client.connect(connections.recorder, addresses, tokens), next(people).random
            )
            os._exit(0)
    _obey([threading.Thread(target=_repeat, args=(step,), daemon=True) for step in steps])


def _obey(threads):
    for thread in threads:
        thread.start()
    # The pipe closes if the harness dies.
    if sys.stdin.readline():
        _stopping.set()
        give_up_at = time.monotonic() + _PATIENCE
        for thread in threads:
            thread.join(give_up_at - time.monotonic())
    os._exit(0)


def _repeat(step):
    try:
        while not _stopping.is_set():
            step()
    except Exception:
        traceback.print_exc()
        os._exit(1)


main(**json.loads(sys.stdin.readline()))
