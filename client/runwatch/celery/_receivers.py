"""The receivers of Celery's signals. None of them waits for a server while there are tasks."""

import functools
import sys
from contextvars import ContextVar
from typing import Any

from celery import Celery, signals
from celery.exceptions import Reject, TimeLimitExceeded
from celery.local import Proxy

from runwatch._api.client import Client
from runwatch._worker.backlog import finish
from runwatch.celery import _attempts as attempts
from runwatch.celery import _cancels as cancels
from runwatch.celery import _endings as endings
from runwatch.celery._execution import Execution, executing
from runwatch.celery._specs import spec_of
from runwatch.celery._task_backlog import TaskBacklog

_sending_app: ContextVar[Any] = ContextVar("sending_app", default=None)


class Receivers:
    """Serves one app. Signals belong to the whole process, so it passes over those of others."""

    def __init__(self, app: Any, client: Client, store_arguments: bool) -> None:
        # `celery.current_app` is a proxy, and the signals carry the app itself.
        self._app: Celery = app._get_current_object() if isinstance(app, Proxy) else app
        self._client, self._store_arguments = client, store_arguments

    def connect(self) -> None:
        _mark_sends(self._app)
        for signal, receiver in (
            # This fires in whichever process sends a task.
            (signals.after_task_publish, self._on_sent),
            # These two fire where the task runs, which under prefork is a child of the worker.
            (signals.task_prerun, self._on_start),
            (signals.task_postrun, self._on_end),
            # The worker's main process fires these for a task that cannot speak for itself.
            (signals.task_failure, self._on_failure),
            (signals.task_revoked, self._on_revoked),
            (signals.task_unknown, self._on_unknown),
            (signals.worker_ready, self._on_ready),
            # A pool's child leaves by `os._exit`, which runs no exit handler.
            (signals.worker_process_shutdown, self._on_exit),
            (signals.worker_shutdown, self._on_exit),
        ):
            signal.connect(receiver, weak=False, dispatch_uid=f"runwatch-{id(self._app)}")

    def _on_sent(self, sender: str, headers: dict[str, Any], body: Any, **_: Any) -> None:
        if _sending_app.get() is not self._app:
            return
        # Version 1 of Celery's protocol has everything in the body.
        message = headers if "id" in headers else body
        if (running := executing.get()) and running.task_id == message["id"]:
            running.was_resent = True
        # A task that is only known by name may go to a worker that would never report on it.
        elif sender in self._app.tasks and not message.get("retries"):
            backlog = self._backlog_of(message)
            backlog.offer(functools.partial(attempts.create, backlog.caller, backlog.spec))

    def _on_start(self, task: Any, **_: Any) -> None:
        if task.app is self._app:
            Execution(task, self._backlog_of(vars(task.request), task=task.name)).begin()

    def _on_end(self, task: Any, retval: Any, state: str, **_: Any) -> None:
        running = executing.get()
        if task.app is not self._app or not running or running.request is not task.request:
            return
        # The signal comes from a `finally`, so an exception that escapes Celery is seen here.
        if (escaping := sys.exception()) is None or escaping is running.outer_exception:
            running.end(endings.ending_of(task, state, retval, was_resent=running.was_resent))
        elif isinstance(escaping, Exception) or task.request.is_eager:
            running.end(endings.failure(escaping))
        else:
            running.end(None)

    def _on_failure(self, sender: Any, task_id: str, exception: BaseException, **_: Any) -> None:
        running = executing.get()
        is_reported = isinstance(exception, Reject) or (running and running.task_id == task_id)
        if sender.app is not self._app or is_reported or _is_put_back(sender, exception):
            return
        self._fail(self._backlog_of(vars(sender.request), id=task_id, task=sender.name), exception)

    def _on_unknown(self, sender: Any, message: Any, name: str, id: str, **_: Any) -> None:
        if sender.app is self._app:
            backlog = self._backlog_of(message.headers or {}, id=id, task=name)
            self._fail(backlog, self._app.tasks.NotRegistered(name))

    def _on_revoked(
        self, sender: Any, request: Any, expired: bool, terminated: bool, **_: Any
    ) -> None:
        if sender.app is self._app:
            backlog = self._backlog_of(vars(request), task=sender.name)
            backlog.offer(
                lambda: cancels.record_revocation(
                    backlog.caller, backlog.spec, expired=expired, terminated=terminated
                )
            )

    def _on_ready(self, sender: Any, **_: Any) -> None:
        if sender.app is self._app:
            cancels.CancelWatch(self._app, self._client._caller, sender.hostname).start()

    def _on_exit(self, **_: Any) -> None:
        finish()

    def _fail(self, backlog: TaskBacklog, error: BaseException) -> None:
        failure = endings.failure(error).update

        async def fail() -> None:
            created = await attempts.create(backlog.caller, backlog.spec)
            await attempts.force(backlog.caller, created.operation, failure)

        backlog.offer(fail)

    def _backlog_of(self, headers: dict[str, Any], **known: Any) -> TaskBacklog:
        return TaskBacklog(self._client._caller, spec_of(headers | known, self._store_arguments))


def _mark_sends(app: Any) -> None:
    """The signal of a sent task does not name its app, and several apps may have the same task."""
    send = app.send_task

    @functools.wraps(send)
    def send_task(*args: Any, **options: Any) -> Any:
        outer = _sending_app.set(app)
        try:
            return send(*args, **options)
        finally:
            _sending_app.reset(outer)

    app.send_task = send_task


def _is_put_back(task: Any, error: BaseException) -> bool:
    """Whether Celery delivers the task again, although it has announced a failure."""
    if not (isinstance(error, TimeLimitExceeded) and task.acks_late):
        return False
    return not getattr(task, "acks_on_timeout", task.acks_on_failure_or_timeout)
