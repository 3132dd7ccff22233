"""Tasks for a real RQ worker, which imports this module and then forks for each task."""

import asyncio
import os
import time

import runwatch

rw = runwatch.Client()
arw = runwatch.AsyncClient()
if os.environ.get("USE_BEFORE_FORK"):
    rw.create_run("from the parent")


def resize(task_id, outlast_lease):
    with rw.track("resize", id=task_id, lease=2) as op:
        op.progress(3, 10, "thumbnails")
        first_expiry = op.operation.holder.expires_at
        while outlast_lease and rw.get(task_id).holder.last_heard_at <= first_expiry:
            time.sleep(0.05)
        op.result = {"pid": os.getpid()}


def resize_with_asyncio(task_id):
    async def work():
        async with arw.track("resize", id=task_id) as op:
            op.result = {"pid": os.getpid()}

    asyncio.run(work())


def crash(task_id):
    with rw.track("crash", id=task_id):
        raise ValueError("no such size")
