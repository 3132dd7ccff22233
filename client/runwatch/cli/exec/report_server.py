"""The private socket through which the command of `runwatch exec` reports on its job."""

import json
import math
import os
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from runwatch import CallError, Claim
from runwatch._api.blocking.reporter import ReportMethods
from runwatch._api.current_job import MESSAGE_BYTES, UNANSWERED
from runwatch._worker.backlog import Backlog
from runwatch._worker.deferred import DeferredSender

# What the command sent before its end is read for this long at most, since an orphan may send on.
_LAST_READ_SECONDS = 5.0
# A message is held while a slow server answers it, and those beyond this many stay unread.
_MOST_MESSAGES = 16
_QUESTIONS = ("checkpoint", "input", "attempt", "time_left")


class ReportServer:
    """Serves one attempt, so that an orphan of that attempt cannot report on the next."""

    def __init__(self, job: Claim, backlog: Backlog) -> None:
        # The command is not held up by an outage, since `exec` outlasts it and sends these later.
        self._kept = kept = ReportMethods(DeferredSender(job._state, backlog))
        self._checkpoint = job.checkpoint
        self.result: Any = None
        # An `exec` that the command runs asks how long it has, once it is told to stop.
        self.time_left: Callable[[], float] = lambda: math.inf
        self._methods: dict[str, Callable[..., Any]] = {
            "progress": job.progress,
            "metrics": lambda values, step: job.metrics(values, step=step),
            "spend": lambda usd, key: kept.spend(usd, key=key),
            "add_spend": lambda usd, key: kept.add_spend(usd, key=key),
            "save_checkpoint": self._save_checkpoint,
            "artifact": lambda link: kept.artifact(**link),
            "result": lambda value: setattr(self, "result", value),
            "checkpoint": lambda: self._checkpoint,
            "input": lambda: job.input,
            "attempt": lambda: job.attempt,
            "time_left": lambda: left if (left := self.time_left()) < math.inf else None,
        }
        self._threads: list[threading.Thread] = []
        self._slots = threading.Semaphore(_MOST_MESSAGES)
        with ExitStack() as stack:
            # Only this user can enter the folder.
            folder = tempfile.TemporaryDirectory(prefix="runwatch-", ignore_cleanup_errors=True)
            self.path = str(Path(stack.enter_context(folder), "report"))
            self._listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            self._listener.bind(self.path)
            self._listener.listen(socket.SOMAXCONN)
            self._resources = stack.pop_all()
        # The first end becomes readable, for every thread, when the second is closed.
        self._closing, self._open = (Connection(end) for end in os.pipe())
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        """Stops listening, and passes on what has been sent."""
        self._open.close()
        self._acceptor.join()
        self._resources.close()
        give_up_at = time.monotonic() + _LAST_READ_SECONDS
        for thread in self._threads:
            thread.join(max(0, give_up_at - time.monotonic()))

    def _accept(self) -> None:
        while self._closing not in wait([self._listener, self._closing]):
            try:
                connection = Connection(self._listener.accept()[0].detach())
            except OSError:
                # The process is out of file descriptors, until another connection ends.
                wait([self._closing], 0.1)
                continue
            thread = threading.Thread(target=self._serve, args=[connection], daemon=True)
            thread.start()
            self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]

    def _serve(self, connection: Connection) -> None:
        # A command that hangs up, or that sends nonsense, loses its connection and nothing else.
        with connection, suppress(OSError, EOFError, ValueError, TypeError, KeyError):
            connection.send_bytes(b"")
            while connection in wait([connection, self._closing]):
                with self._slots:
                    self._serve_message(connection)

    def _serve_message(self, connection: Connection) -> None:
        method, *arguments = json.loads(connection.recv_bytes(MESSAGE_BYTES))
        answer = self._answer(method, arguments)
        if method not in UNANSWERED:
            connection.send_bytes(json.dumps(answer).encode())

    def _answer(self, method: str, arguments: list[Any]) -> dict[str, Any]:
        try:
            value = self._methods[method](*arguments)
        except CallError as error:
            facts = ("reason", "message", "field", "metadata")
            return {"refusal": {fact: getattr(error, fact) for fact in facts}}
        return {"value": value} if method in _QUESTIONS else {}

    def _save_checkpoint(self, checkpoint: Any) -> None:
        self._kept.save_checkpoint(checkpoint)
        self._checkpoint = checkpoint
