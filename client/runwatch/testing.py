"""A real, temporary Runwatch server for the tests of your own code."""

import math
import re
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from typing import Self, TypeVar

from runwatch._api.client import AsyncClient, Client
from runwatch._frontend.installation import require_server
from runwatch._values.scalars import Seconds, to_seconds
from runwatch.shared.errors import Error, invalid
from runwatch.shared.limits import LONGEST_SECONDS

__all__ = ["TemporaryServer"]

_C = TypeVar("_C", Client, AsyncClient)

_STOP_SECONDS = 3


class TemporaryServer:
    """A server on a new SQLite database and a free loopback port, for the length of a `with` block.

    Neither it nor its clients read the RUNWATCH_ variables, and it leaves nothing behind.
    """

    _flags: tuple[str, ...] = ()

    def __init__(self) -> None:
        self._address = ""
        self._advancing = threading.Lock()

    def __enter__(self) -> Self:
        require_server("runwatch.testing")
        if self._address:
            raise RuntimeError("this TemporaryServer is running already")
        with ExitStack() as stack:
            self._log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            self._process = subprocess.Popen(
                # Without -P, a runwatch.py in the current folder would be imported in our place.
                [sys.executable, "-P", "-m", "runwatch_server.temporary", *self._flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                text=True,
                # Ctrl-C must not stop the server before the code that is using it.
                start_new_session=True,
            )
            stack.callback(self._stop)
            self._address = self._expect(r"listening on ([\d.:]+)", "did not start")[1]
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._address = ""
        self._cleanup.close()

    @property
    def address(self) -> str:
        """The server's HOST:PORT."""
        self._require_running()
        return self._address

    def client(self, *, workspace: str | None = None, environment: str | None = None) -> Client:
        """Returns a new client of this server."""
        return self._connect(Client).with_options(workspace=workspace, environment=environment)

    def async_client(
        self, *, workspace: str | None = None, environment: str | None = None
    ) -> AsyncClient:
        """Returns a new asyncio client of this server."""
        return self._connect(AsyncClient).with_options(workspace=workspace, environment=environment)

    def advance(self, seconds: Seconds) -> None:
        """Moves the server's clock forward, for every scope and for good.

        Time limits run out and machines cost money as if that time had passed, but no claim that
        is being held is lost.
        """
        self._require_running()
        length = to_seconds(seconds, "seconds")
        if not (math.isfinite(length) and 0 <= length <= LONGEST_SECONDS):
            raise invalid("seconds", f"is {seconds}; the clock moves forward, by up to 100 years")
        with self._advancing:
            # If the server is gone, the missing answer says so.
            with suppress(BrokenPipeError):
                print(f"advance {length:f}", file=self._process.stdin, flush=True)
            self._expect(r"^ok$", "did not move its clock")

    def _connect(self, kind: type[_C]) -> _C:
        return kind(self.address, token="", tls=False)._in_default_scope()

    def _require_running(self) -> None:
        if not self._address:
            raise RuntimeError("this TemporaryServer is not running; use it in a `with` block")

    def _expect(self, pattern: str, problem: str) -> re.Match[str]:
        assert self._process.stdout
        line = self._process.stdout.readline()
        if match := re.search(pattern, line):
            return match
        self._log.seek(0)
        raise Error(f"the temporary server {problem}: {(line or self._log.read()).strip()}")

    def _stop(self) -> None:
        try:
            # This closes the server's input, at which it cleans up and exits.
            self._process.communicate(timeout=_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            # A forked child of ours may be keeping that input open.
            self._process.terminate()
            self._process.communicate()
