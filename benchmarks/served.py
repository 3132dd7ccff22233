"""A Runwatch server that the benchmark has started, and what can be seen of it from outside."""

import asyncio
import contextlib
import http.client

import psutil

from benchmarks.systems.ours import Runwatch
from tests.support.servers import Server


class MeasuredServer(Server):
    def read_metric(self, name):
        """Asks for one sample, since the whole page costs both sides many times as much."""
        with contextlib.closing(http.client.HTTPConnection(self._metrics, timeout=30)) as page:
            page.request("GET", f"/metrics?name[]={name}")
            return float(page.getresponse().read().split()[-1])


class Served(Runwatch):
    """A Runwatch server, and the load's connections to it."""

    def __init__(self, server, token):
        super().__init__(server.address, token)
        self._server, self.db = server, server.db
        # Under a prefix such as py-spy, the server is a child of the process that was started.
        family = psutil.Process(server.process.pid)
        children = reversed(family.children(recursive=True))
        self._process = next((one for one in children if server.address in one.cmdline()), family)

    @property
    def log(self):
        return self._server.log

    def connections(self):
        """How many its callers have open."""
        port, found = self._server.port, self._process.net_connections("tcp")
        return sum(one.laddr.port == port and one.status == "ESTABLISHED" for one in found)

    def memory(self):
        return self._process.memory_info().rss

    async def metric(self, name):
        return await asyncio.to_thread(self._server.read_metric, name)

    async def settle(self, waits=None):
        """Until the server holds `waits()` watches and waits, or any, and is next to idle."""
        async with asyncio.timeout(120):
            while True:
                held = await self.metric("runwatch_watchers")
                if held == waits() if waits else held:
                    break
                await asyncio.sleep(0.1)
            self._process.cpu_percent()
            await asyncio.sleep(0.1)
            while self._process.cpu_percent() > 15:
                await asyncio.sleep(0.1)

    async def aclose(self):
        await super().aclose()
        with contextlib.suppress(psutil.NoSuchProcess):
            self._process.terminate()
        # A profiler writes its output now.
        self._server.process.wait(120)
        assert "Traceback" not in self.log, self.log
