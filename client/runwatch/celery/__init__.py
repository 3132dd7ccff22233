"""Publishes the tasks of a Celery app. Celery runs them as before, and Runwatch is told."""

from celery import Celery

from runwatch._api.client import Client
from runwatch.celery._current_task import CurrentTask, current
from runwatch.celery._receivers import Receivers

__all__ = ["CurrentTask", "current", "install"]


def install(app: Celery, client: Client | None = None, *, store_arguments: bool = False) -> None:
    """Publishes each of the app's tasks as a run, under its id, and never fails or delays one.

    Call it where the app is made, so that both senders and workers do. A second call for the same
    app changes nothing. With `store_arguments`, the input is the arguments as Celery logs them.
    """
    Receivers(app, client or Client(), store_arguments).connect()
