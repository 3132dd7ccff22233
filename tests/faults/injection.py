"""Injects the faults.

Three tracks run side by side, so faults overlap. The seed fixes each track's order, targets and
lengths; what a fault interrupts is up to the machine.
"""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random
from threading import Event

from tests.faults.history import Fault, now
from tests.faults.kinds import running

_EVENTS_BETWEEN_FAULTS = 100
_STALLED_SECONDS = 120
# Ends a round early on a fast machine, since the checker holds its history in memory.
_ENOUGH_EVENTS = 35_000


def inject(cluster, tracks, seconds, faults):
    """For this long, and until every kind of fault has had its turn. Adds each to `faults`."""
    until = time.monotonic() + seconds
    pauses = (0.25, 1) if cluster.quick else (1, 4)
    over = Event()
    kinds = sum(map(len, tracks))

    def follow(deck, random):
        try:
            while True:
                for fault in random.sample(deck, len(deck)):
                    if not _wait_for_work(cluster, over, random.uniform(*pauses)):
                        return
                    _apply(fault, cluster, random, faults)
                    enough = time.monotonic() > until or cluster.events() > _ENOUGH_EVENTS
                    if enough and len({done.kind for done in faults}) == kinds:
                        return
        finally:
            over.set()

    with ThreadPoolExecutor() as pool:
        try:
            followed = [
                pool.submit(follow, deck, Random(f"{cluster.seed}/{number}"))
                for number, deck in enumerate(tracks)
                if deck
            ]
            for track in followed:
                track.result()
        finally:
            over.set()
    for process in (*cluster.servers, *cluster.actors):
        running(process)


def _apply(fault, cluster, random, faults):
    """One that breaks off is recorded too, or the timers that it held up would be blamed."""
    began_at, target, ended_at = now(), "it broke off", math.inf
    try:
        target, ended_at = fault(cluster, random), now()
    finally:
        faults.append(Fault(fault.__name__, target, began_at, ended_at))


def _wait_for_work(cluster, over, pause):
    """A fault on an idle system would prove nothing. False if the round ends meanwhile."""
    give_up_at, first = time.monotonic() + _STALLED_SECONDS, cluster.events()
    while not over.wait(pause):
        running(cluster.callers)
        events, pause = cluster.events(), 0.3
        first = first or events
        if events >= first + _EVENTS_BETWEEN_FAULTS:
            return True
        assert time.monotonic() < give_up_at, f"the work has stalled after {events} events"
    return False
