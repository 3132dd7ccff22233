"""A worker process: FLAVOUR [DRAIN [LEASE]]. An operation's name says what the work does."""

import asyncio
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings

import runwatch

warnings.simplefilter("error")
warnings.filterwarnings("ignore", "This process .* is multi-threaded")
flavour, drain = sys.argv[1], float(sys.argv[2]) if sys.argv[2:] else 25
lease = float(sys.argv[3]) if sys.argv[3:] else 2
rw = getattr(runwatch, flavour)()
worker = rw.worker(concurrency=4, lease=lease, drain=drain)


def terminate_a_child():
    def sleep():
        started.set()
        time.sleep(10)

    forking = multiprocessing.get_context("fork")
    started, child = forking.Event(), forking.Process(target=sleep)
    child.start()
    started.wait()
    child.terminate()
    child.join()
    return child.exitcode


def use_pools():
    """Leaving a pool terminates its children, some of them just after their fork."""
    for _ in range(3):
        with multiprocessing.get_context("fork").Pool(2) as pool:
            total = sum(pool.map(abs, [-3]))
    return total


def take_a_signal_elsewhere(gate):
    """The kernel may give a process's signal to any thread, which leaves the main one asleep."""

    def take():
        while not os.path.exists(gate):
            time.sleep(0.01)
        signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=take).start()


def blocking(work):
    match work.operation.name:
        case "signal":
            take_a_signal_elsewhere(work.input)
        case "fork":
            return terminate_a_child()
        case "pool":
            return use_pools()
        case "die":
            os._exit(1)
        case "pay":
            plan = work.checkpoint or {"drafted_by": os.getpid()}
            work.require_approval("wire", "Pay?", checkpoint=plan)
            return plan | {"paid_by": os.getpid()}
        case "rent":
            work.machine_up("gpu", cost_per_hour="3600")
            if work.input["start"]:
                work.start()
            time.sleep(100)
        case "sleep":
            work.progress(1)
            time.sleep(work.input)
        case "gated":
            work.progress(1)
            while not os.path.exists(work.input):
                time.sleep(0.01)
        case "listen":
            work.progress(1)
            work.wait_until_stopped()
            work.raise_if_stopped()
    return "finished"


async def awaiting(work):
    match work.operation.name:
        case "signal":
            take_a_signal_elsewhere(work.input)
        case "fork":
            return terminate_a_child()
        case "pool":
            return use_pools()
        case "die":
            os._exit(1)
        case "pay":
            plan = work.checkpoint or {"drafted_by": os.getpid()}
            await work.require_approval("wire", "Pay?", checkpoint=plan)
            return plan | {"paid_by": os.getpid()}
        case "rent":
            await work.machine_up("gpu", cost_per_hour="3600")
            if work.input["start"]:
                await work.start()
            await asyncio.sleep(100)
        case "sleep":
            work.progress(1)
            await asyncio.sleep(work.input)
        case "gated":
            work.progress(1)
            while not os.path.exists(work.input):
                await asyncio.sleep(0.01)
        case "listen":
            work.progress(1)
            await work.wait_until_stopped()
            work.raise_if_stopped()
    return "finished"


if flavour == "Client":
    worker(blocking).serve()
else:
    asyncio.run(worker(awaiting).serve())
