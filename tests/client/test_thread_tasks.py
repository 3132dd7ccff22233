"""The blocking client's background threads are reused, and their tasks stay apart."""

import contextvars
import threading
from concurrent.futures import Future

from runwatch._transport import cancellable
from runwatch._transport.threads import THREADS
from tests.support.servers import eventually

NAME = contextvars.ContextVar("name", default="nobody")


def test_a_reused_thread_keeps_neither_the_cancel_nor_the_variables_of_its_last_task(monkeypatch):
    eventually(lambda: not cancellable._idle)
    monkeypatch.setattr(cancellable, "_IDLE_SECONDS", 30)
    seen = Future()

    async def first():
        NAME.set("first")

    async def second():
        finished.cancel()
        await THREADS.sleep(0.001)
        seen.set_result((threading.current_thread(), NAME.get()))

    finished = THREADS.spawn(first())
    (thread,) = eventually(cancellable._idle.copy)
    monkeypatch.setattr(cancellable, "_IDLE_SECONDS", 0)
    THREADS.spawn(second())
    assert seen.result(30) == (thread, "nobody")
    eventually(lambda: not thread.is_alive())


def test_no_task_is_lost_to_a_thread_that_is_just_ending(monkeypatch):
    monkeypatch.setattr(cancellable, "_IDLE_SECONDS", 0.0001)

    async def answer(future, number):
        future.set_result(number)

    for number in range(300):
        THREADS.spawn(answer(future := Future(), number))
        assert future.result(30) == number
