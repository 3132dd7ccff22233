"""`track` as a decorator, on both clients."""

import asyncio
import functools
import inspect
import threading

import pytest

import runwatch
from tests.support.proxy import Proxy
from tests.workers.flavours import done, soon


def plain(work):
    def function(*args):
        return work(*args)

    return function


def asynchronous(work):
    async def function(*args):
        await asyncio.sleep(0)
        return work(*args)

    return function


def async_under_a_plain_decorator(work):
    return plain(asynchronous(work))


def async_object(work):
    return type("Task", (), {"__call__": staticmethod(asynchronous(work))})()


def async_partial(work):
    return functools.partial(asynchronous(work))


@pytest.mark.parametrize(
    "shape", [plain, asynchronous, async_under_a_plain_decorator, async_object, async_partial]
)
async def test_each_call_is_recorded_as_it_really_ended(rw, boss, shape):
    def divide(number):
        assert next(boss.list()).state == "running"
        return 6 / number

    tracked = rw.track("divide")(shape(divide))
    assert await done(tracked(2)) == 3
    with pytest.raises(ZeroDivisionError):
        await done(tracked(0))
    failed, succeeded = boss.list(names="divide")
    assert (succeeded.state, succeeded.result) == ("succeeded", 3)
    assert (failed.state, failed.failure.code) == ("failed", "zero_division_error")


async def test_the_function_keeps_its_name_and_its_kind_and_may_be_a_method(rw):
    class Service:
        @rw.track()
        async def fetch(self, number: int):
            """Fetches."""
            return number

    assert inspect.iscoroutinefunction(Service.fetch)
    assert (Service.fetch.__name__, Service.fetch.__doc__) == ("fetch", "Fetches.")
    assert await asyncio.gather(*map(Service().fetch, range(3))) == [0, 1, 2]


@pytest.mark.parametrize(
    "value", [threading.Lock(), "x" * (2 << 20), iter([1])], ids=["object", "oversized", "iterator"]
)
def test_a_return_value_that_cannot_be_stored_is_still_returned_and_its_loss_shown(
    boss, value, caplog
):
    assert boss.track(id="t")(lambda: value)() is value
    ended = boss.get("t")
    assert (ended.state, ended.result) == ("succeeded", None)
    ((chunk,), (warning,)) = boss.output("t", streams="stderr"), caplog.records
    assert "return value was not stored" in ended.progress.message
    assert warning.levelname == "WARNING"
    assert all("result is " in text for text in (chunk.text, warning.message))


def test_so_is_one_whose_ending_cannot_be_reported(server, workspace, caplog):
    with (
        Proxy(server.port) as proxy,
        runwatch.Client(proxy.address, workspace=workspace, retry_for=0) as rw,
    ):
        assert rw.track(id="t")(lambda: proxy.close() or 7)() == 7
    assert "the ending of t is not recorded" in caplog.text


async def test_a_cancelled_task_is_recorded_as_cancelled(rw, boss):
    began = asyncio.Event()

    @rw.track(id="t")
    async def sleep():
        began.set()
        await asyncio.sleep(100)

    task = asyncio.create_task(sleep())
    await began.wait()
    task.cancel()
    await soon(task.cancelled)
    assert boss.get("t").state == "cancelled"


async def test_what_cannot_be_wrapped_is_a_type_error_at_once(rw, boss):
    def generator():
        yield

    async def async_generator():
        yield

    for unsuitable, cause in [
        (generator, "generator"),
        (async_generator, "generator"),
        (functools.partial(generator), "generator"),
        (dict, "class"),
        (staticmethod(print), "below @staticmethod"),
        ("text", "takes a function"),
    ]:
        with pytest.raises(TypeError, match=cause):
            rw.track("x")(unsuitable)
    with pytest.raises(TypeError, match="parentheses"):
        rw.track(print)
    with pytest.raises(TypeError, match="generator"):
        boss.worker("x")(generator)
    assert not list(boss.list())


@pytest.mark.parametrize("required", [False, True])
async def test_a_call_that_is_cancelled_during_its_create_is_recorded_as_cancelled(boss, required):
    @boss.track("brief", required=required)
    async def work():
        pytest.fail("it ran")

    task = asyncio.create_task(work())
    await asyncio.sleep(0)
    task.cancel()
    await soon(task.cancelled)
    await soon(lambda: [run.state for run in boss.list()] == ["cancelled"])
