"""The record says how the code really ended, and the code's own exception comes out unchanged."""

import asyncio
import dataclasses
import signal
import sys

import anyio
import pytest

import runwatch
from tests.support.proxy import Proxy
from tests.workers.flavours import serving, soon, within


@dataclasses.dataclass(frozen=True)
class FrozenError(Exception):
    pass


class Unprintable(Exception):
    def __str__(self):
        raise ValueError


class Panic(BaseException):
    pass


def group(*errors):
    return BaseExceptionGroup("in a TaskGroup", errors)


def caused(error, cause):
    error.__cause__ = cause
    return error


REFUSED, RESET = ConnectionError("refused"), ConnectionError("reset")
# Each row is an exception, and its code, its message and whether ConnectionError retries it.
FAILURES = [
    (KeyError("lr"), "key_error", "KeyError: 'lr'", False),
    (TimeoutError(), "timeout_error", "TimeoutError", False),
    (caused(EOFError(), RESET), "eof_error", "EOFError, caused by ConnectionError: reset", False),
    (ValueError(42), "value_error", "ValueError: 42", False),
    (OSError(2, "No such file"), "file_not_found_error", "[Errno 2] No such file", False),
    (StopIteration(), "stop_iteration", "StopIteration", False),
    (SystemExit(3), "system_exit", "the code exited with status 3", False),
    (SystemExit("no data"), "system_exit", "no data", False),
    (SystemExit(""), "system_exit", "SystemExit", False),
    (FrozenError(), "frozen_error", "FrozenError", False),
    (Unprintable(), "unprintable", "Unprintable", False),
    (Panic("index out of bounds"), "panic", "index out of bounds", False),
    (group(group(REFUSED)), "connection_error", "refused", True),
    (group(asyncio.CancelledError(), REFUSED), "connection_error", "refused", True),
    (
        group(REFUSED, RESET),
        "connection_error",
        "2 exceptions: ConnectionError: refused; ConnectionError: reset",
        True,
    ),
    (
        group(REFUSED, KeyError("lr")),
        "exception_group",
        "2 exceptions: ConnectionError: refused; KeyError: 'lr'",
        False,
    ),
]


def told(failure):
    return (failure.code, failure.message, failure.retryable)


def test_a_tracked_block_fails_with_words_that_make_sense_alone(boss):
    for error, *expected in FAILURES:
        with pytest.raises(type(error)) as raised, boss.track(retry_on=ConnectionError) as run:
            raise error
        assert raised.value is error
        assert told(boss.get(run.id).failure) == tuple(expected)


async def test_so_does_a_workers_function(boss):
    ids = boss.create_batch(runwatch.Spec.run(input=row) for row in range(len(FAILURES)))

    def fail(run):
        raise FAILURES[run.input][0]

    async with serving(boss, fail, retry_on=ConnectionError):
        await soon(lambda: boss.get(ids[-1]).done)
    assert [told(boss.get(id).failure) for id in ids] == [tuple(row[1:]) for row in FAILURES]


async def test_one_error_in_a_task_group_is_retried(rw, boss):
    async def connect():
        raise ConnectionError("refused")

    policy = runwatch.Policy(max_attempts=2)
    with pytest.raises(ExceptionGroup):
        async with (
            within(rw.track(id="t", policy=policy, retry_on=ConnectionError)),
            asyncio.TaskGroup() as tasks,
        ):
            tasks.create_task(connect())
    run = boss.get("t")
    assert (run.state, told(run.attempts[0].failure)) == (
        "queued",
        ("connection_error", "refused", True),
    )


def test_a_group_of_interruptions_is_no_failure(boss):
    with pytest.raises(BaseExceptionGroup), boss.track(id="t"):
        raise group(KeyboardInterrupt())
    assert boss.get("t").state == "cancelled"


async def test_a_cancel_scope_of_anyio_does_not_keep_the_ending_from_the_record(
    server, workspace, boss
):
    async with runwatch.AsyncClient(server.address, workspace=workspace) as rw:
        with anyio.CancelScope() as scope:
            async with rw.track(id="t"):
                scope.cancel()
                await asyncio.sleep(100)
        assert (await rw.wait("t", timeout=10)).state == "cancelled"


async def test_exiting_with_zero_is_a_success_in_a_worker_too(boss, caplog):
    boss.create_job(id="j")
    async with serving(boss, lambda job: sys.exit(0)):
        await soon(lambda: boss.get("j").done)
    assert (boss.get("j").state, caplog.text) == ("succeeded", "")


def test_but_not_when_a_signal_handler_exits_amid_the_work(boss):
    before = signal.signal(signal.SIGUSR1, lambda *_: sys.exit(0))
    try:
        boss.create_run(id="claimed")
        for block in (boss.claim(), boss.track(id="tracked")):
            with pytest.raises(SystemExit), block:
                signal.raise_signal(signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert [run.state for run in boss.list()] == ["cancelled", "queued"]


def test_an_exception_that_cannot_be_reported_comes_out_unchanged(server, workspace, caplog):
    error = FrozenError()
    with (
        Proxy(server.port) as proxy,
        runwatch.Client(proxy.address, workspace=workspace, retry_for=0) as rw,
        pytest.raises(FrozenError) as raised,
        rw.track(id="t"),
    ):
        raise proxy.close() or error
    assert (raised.value is error, vars(error)) == (True, {})
    assert "the ending of t is not recorded" in caplog.text
