"""A worker process: FLAVOUR [DRAIN]. An operation's name says what the work does."""

import asyncio
import multiprocessing
import os
import sys
import time
import warnings

import runwatch

warnings.filterwarnings("ignore", "This process .* is multi-threaded")
flavour, drain = sys.argv[1], float(sys.argv[2]) if sys.argv[2:] else 25
rw = getattr(runwatch, flavour)()
worker = rw.worker(concurrency=4, lease=2, drain=drain)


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


def blocking(work):
    match work.operation.name:
        case "fork":
            return terminate_a_child()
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
        case "listen":
            work.progress(1)
            work.wait_until_stopped()
            work.raise_if_stopped()
    return "finished"


async def awaiting(work):
    match work.operation.name:
        case "fork":
            return terminate_a_child()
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
        case "listen":
            work.progress(1)
            await work.wait_until_stopped()
            work.raise_if_stopped()
    return "finished"


if flavour == "Client":
    worker(blocking).serve()
else:
    asyncio.run(worker(awaiting).serve())
