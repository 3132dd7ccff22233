"""A Celery app as a user would write it, for the workers and senders of test_celery.py."""

import os
import sys
import time
from pathlib import Path

from celery import Celery
from celery.exceptions import Ignore, Reject, Retry
from celery.utils.log import get_task_logger

import runwatch

logger = get_task_logger(__name__)


def new_app(broker, queue, client=None, **options):
    app = Celery(
        broker=f"redis+socket://{broker}", backend=f"redis+socket://{broker}", set_as_current=False
    )
    app.conf.update(
        task_default_queue=queue,
        # A killed worker's messages are delivered again after this long.
        broker_transport_options={"visibility_timeout": int(os.environ.get("VISIBILITY", 3600))},
    )
    runwatch.celery.install(app, client, **options)
    for function, settings in _TASKS:
        app.task(function, **{"name": function.__name__, "shared": False, **settings})
    return app


_TASKS = []


def task(**settings):
    return lambda function: _TASKS.append((function, settings))


def is_first_time(marker):
    try:
        Path(marker).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


@task()
def add(a, b):
    return a + b


@task(ignore_result=True)
def private():
    return "not for the record"


@task()
def large():
    return "x" * 2_000_000


@task()
def opaque():
    return object()


@task()
def divide():
    return 1 / 0


@task()
def leave():
    sys.exit(3)


@task(bind=True, autoretry_for=(ConnectionError,), max_retries=2, default_retry_delay=0)
def flaky(self, failures):
    runwatch.celery.current().log(f"try {self.request.retries}")
    if self.request.retries < failures:
        raise ConnectionError("no route to redis://shop:hunter2hunter2@db")
    return "through"


@task(bind=True)
def retry_quietly(self):
    if not self.request.retries:
        self.retry(countdown=0, throw=False)
    return self.request.retries


@task(bind=True, max_retries=None)
def persist(self, retries):
    if self.request.retries < retries:
        raise self.retry(countdown=0)
    return retries


@task()
def retry_unsent():
    raise Retry


@task(bind=True)
def replace(self):
    return self.replace(self.app.signature("add", args=(20, 22)))


@task()
def ignore():
    raise Ignore


@task(acks_late=True)
def reject(marker, requeue):
    if is_first_time(marker):
        raise Reject("not now", requeue=requeue)
    return "accepted"


@task()
def touch(marker):
    Path(marker).touch()


@task()
def report(gate):
    """Reports, and then waits until the file `gate` exists."""
    running = runwatch.celery.current()
    running.progress(1, 2, "halfway")
    running.log("a line")
    running.metrics(loss=0.5)
    logger.warning("a record")
    Path(f"{gate}.pid").write_text(str(os.getpid()))
    while not Path(gate).exists():
        time.sleep(0.02)
    return "done"


@task()
def cooperate():
    while True:
        runwatch.celery.current().raise_if_stopped()
        time.sleep(0.02)


@task(acks_late=True, reject_on_worker_lost=True)
def survive(marker):
    if is_first_time(marker):
        runwatch.celery.current().progress(os.getpid())
        time.sleep(60)
    return "second time"


if "BROKER" in os.environ:
    app = new_app(os.environ["BROKER"], os.environ["QUEUE"])
    logger.addHandler(runwatch.LogHandler())
