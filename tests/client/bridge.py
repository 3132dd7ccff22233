"""AsyncClient behind blocking calls, so that one test serves both clients."""

import asyncio
import inspect
import threading
from concurrent.futures import Future

import runwatch


class Loop:
    """An event loop in a thread of its own, begun and ended by asyncio.run."""

    def __init__(self):
        self.complaints = []
        self._started, self._stop = Future(), asyncio.Event()
        self._thread = threading.Thread(target=asyncio.run, args=(self._main(),), daemon=True)
        self._thread.start()
        self._loop = self._started.result()

    async def _main(self):
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, context: self.complaints.append(context))
        self._started.set_result(loop)
        await self._stop.wait()

    def run(self, awaitable):
        async def awaiting():
            return await awaitable

        return asyncio.run_coroutine_threadsafe(awaiting(), self._loop).result()

    def close(self):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()


class Bridged:
    def __init__(self, inner, loop):
        self._inner, self._loop = inner, loop

    def __getattr__(self, name):
        def method(*args, **options):
            answer = getattr(self._inner, name)(*args, **options)
            if inspect.iscoroutine(answer):
                return self._loop.run(answer)
            if inspect.isasyncgen(answer):
                return self._iterate(answer)
            assert isinstance(answer, runwatch.AsyncClient | runwatch.AsyncReporter)
            return Bridged(answer, self._loop)

        return method

    def _iterate(self, items):
        try:
            while (item := self._loop.run(anext(items, None))) is not None:
                yield item
        finally:
            self._loop.run(items.aclose())
