"""Calls that the work does not wait for: kept in order, and made when a server answers."""

import logging
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from runwatch import _tracing as tracing
from runwatch._output.registry import LONGEST_FINAL_FLUSH
from runwatch._transport import exits, forks, retry, rpc
from runwatch._transport.caller import Caller, deadline_after
from runwatch._transport.connection import Connection
from runwatch._transport.pool import Pool
from runwatch._transport.presence import Presence
from runwatch._transport.runtime import Notifier, Runtime
from runwatch._transport.target import Target
from runwatch._transport.threads import THREADS, drive
from runwatch.shared.errors import CallError, Overloaded
from runwatch.shared.limits import MIB
from runwatch.v1.status_service_pb2 import GetRequest

logger = logging.getLogger("runwatch.backlog")

T = TypeVar("T")

# These bound all the backlogs of a process together.
_MOST_BYTES, _MOST_OPERATIONS = 64 * MIB, 10_000
# A step takes about this much memory besides its message.
_OVERHEAD = 2048
_POLL_SECONDS = 0.005
# A call leaves a frozen replica within this time.
_FAILOVER_SECONDS = 7.0
_PROBE_SECONDS = 1.0
_FULL = "too much is waiting for the server already"
_GOES_ON = "the work goes on, and is recorded if a server answers while this process runs: %s"


class _Step(NamedTuple):
    call: Callable[[], Awaitable[Any]]
    size: int
    answer: Future[Any]
    span: object


class Backlog:
    """One operation's steps. Each runs on a thread, and after the one that was added before it.

    A step makes its calls with `caller`, which waits out any outage.
    """

    def __init__(self, caller: Caller) -> None:
        exits.expect_flush()
        target = caller.connection.target
        self._runner = _runners.get(target) or _runners.setdefault(target, _Runner(target))
        self.presence = self._runner.presence
        self.caller = replace(caller.on_threads(), retry_for=math.inf, presence=self.presence)
        self._steps: deque[_Step] = deque()
        self._changes = Notifier()

    def add(
        self, call: Callable[[], Awaitable[T]], size: int = 0, *, essential: bool = False
    ) -> Future[T]:
        """Keeps a step that holds `size` bytes, and returns at once.

        It raises Overloaded if the process holds too much already, unless the step is `essential`,
        as an operation's one small ending is.
        """
        global _held_bytes
        step = _Step(call, size + _OVERHEAD, Future(), tracing.current())
        with Pool.lock:
            too_many = self not in _busy and len(_busy) >= _MOST_OPERATIONS
            if not essential and (too_many or _held_bytes + step.size > _MOST_BYTES):
                raise Overloaded(_FULL)
            _held_bytes += step.size
            self._steps.append(step)
            if self not in _busy:
                _busy.add(self)
                self._runner.enqueue(self._run_step)
        self._runner.add_thread()
        return step.answer

    def add_first(self, call: Callable[[], Awaitable[T]], size: int) -> Future[T]:
        """Keeps the step that creates an operation, if that leaves room for those that exist."""
        if _held_bytes + size > _MOST_BYTES * 3 // 4:
            raise Overloaded(_FULL)
        return self.add(call, size)

    async def wait(self, runtime: Runtime, answer: Future[Any], timeout: float = math.inf) -> bool:
        """Waits for a step, but only while a server answers. Returns whether the step is done.

        The first wait that an outage ends logs a warning.
        """

        def is_over() -> bool:
            return answer.done() or self.presence.absent

        deadline = deadline_after(timeout)
        self.presence.changes.wakers.add(wake := self._changes.notify)
        try:
            while not answer.done():
                if self.presence.absent:
                    self._runner.warn(_GOES_ON, self._runner.outage())
                    return False
                if (left := deadline - time.monotonic()) <= 0:
                    return False
                await runtime.until(self._changes, is_over, min(left, self.presence.patience))
        finally:
            self.presence.changes.wakers.discard(wake)
        return True

    async def result(self, runtime: Runtime, answer: Future[T]) -> T:
        """Waits for a step through any outage."""
        await runtime.until(self._changes, answer.done)
        return answer.result()

    async def drain(self, runtime: Runtime) -> None:
        """Waits for every step, through any outage."""
        await runtime.until(self._changes, lambda: not self._steps)

    def drain_before_handing_on(self) -> None:
        """Blocks until every step is done, or raises the outage that prevents it."""
        if not drive(THREADS.until(self._changes, lambda: not self._steps, LONGEST_FINAL_FLUSH)):
            raise self._runner.outage()

    def warn_of_loss(self, full: Overloaded) -> None:
        self._runner.warn("some work is not recorded: %s", full)

    async def _run_step(self) -> None:
        global _held_bytes
        step = self._steps[0]
        result, error = None, None
        try:
            with tracing.resumed(step.span):
                result = await step.call()
        except Exception as raised:
            error = raised
        with Pool.lock:
            _held_bytes -= step.size
            self._steps.popleft()
            self._runner.steps_done += 1
            if self._steps:
                self._runner.enqueue(self._run_step)
            else:
                _busy.discard(self)
        step.answer.set_exception(error) if error else step.answer.set_result(result)
        self._changes.notify()


class _Runner(Pool):
    """Runs the backlogs of one service in rotation, and knows whether that service answers."""

    def __init__(self, target: Target) -> None:
        self._target, self.steps_done = target, 0
        self.presence = Presence(len(target.addresses))
        self._warned_of: set[str] = set()
        super().__init__()

    def enqueue(self, step: Callable[[], Awaitable[None]]) -> None:
        """Queues a backlog's next step. The caller holds the lock."""
        if not (self._threads or self._steps):
            self.presence.expect()
        super().enqueue(step)

    def _on_idle(self) -> None:
        self._warned_of.clear()
        self.presence.rest()

    def outage(self) -> CallError:
        return self.presence.last_failure or retry.unreachable(self._target, "it does not answer")

    def warn(self, message: str, cause: CallError) -> None:
        """Logs each message once, until all the steps are done."""
        if message not in self._warned_of:
            self._warned_of.add(message)
            logger.warning(message, cause)


_runners: dict[Target, _Runner] = {}
# These are the backlogs that have steps, and the bytes of those steps. `Pool.lock` guards both.
_busy: set[Backlog] = set()
_held_bytes = 0


def log_late_refusal(answer: Future[Any], what: str) -> None:
    """Logs the error of a step for which nobody waits any more."""

    def log(_: object) -> None:
        if error := answer.exception():
            logger.warning("%s is not recorded: %s", what, error)

    answer.add_done_callback(log)


def finish() -> None:
    """Waits for all steps before the process ends, but not for a server that is absent."""
    deadline = deadline_after(LONGEST_FINAL_FLUSH)
    # This has the number of steps that each runner had done when its servers were last probed.
    probed: dict[_Runner, int] = {}
    for backlog in _busy.copy():
        runner = backlog._runner
        while backlog in _busy and time.monotonic() < deadline:
            if not runner.presence.absent:
                time.sleep(_POLL_SECONDS)
            elif probed.get(runner) == runner.steps_done:
                break
            else:
                probed[runner] = runner.steps_done
                _probe(backlog)


def _probe(backlog: Backlog) -> None:
    """Gives the steps time to reach a server that has come back, or another replica."""
    target = backlog.caller.connection.target
    for address in target.addresses:
        # A new connection is not in the pause that gRPC makes between its attempts to connect.
        connection = Connection(replace(target, addresses=(address,)), THREADS)
        caller = replace(backlog.caller, connection=connection, presence=None)
        try:
            drive(caller.call_once(rpc.GET, GetRequest(id="probe"), _PROBE_SECONDS))
        except retry.TRANSIENT:
            continue
        except CallError:
            # A refusal also shows that a server and its database are there.
            pass
        finally:
            drive(connection.close())
        failover = _FAILOVER_SECONDS if len(target.addresses) > 1 else 0
        backlog.presence.expect(within=retry.LONGEST_PAUSE + failover)
        return


def _after_fork() -> None:
    global _held_bytes
    _held_bytes = 0
    for backlog in _busy:
        backlog._steps.clear()
    _busy.clear()


exits.at_exit(finish)
forks.register(after_in_child=_after_fork)
