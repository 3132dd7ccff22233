"""Passes what a child process reports under a claim on to the parent, which holds that claim.

A child cannot send its own output: `multiprocessing` ends it without flushing, and a pool kills
it. So each of its calls returns only when the parent has the message.
"""

import itertools
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from runwatch._transport import forks
from runwatch.shared.errors import CallError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection, Listener


class Unreachable(Exception):
    """The parent has ended, or no longer has the claim."""


class Route(NamedTuple):
    """Where a function of the parent is found."""

    process: int
    key: int
    # A forked child finds this in what it has inherited, and any other child is told it.
    address: str = ""

    def resolved(self) -> "Route":
        """Returns a route that can be pickled."""
        if self.process == os.getpid():
            _listen()
        return self._replace(address=self.address or _addresses.get(self.process, ""))

    def call(self, *arguments: Any) -> Any:
        """Calls the function, and raises the CallError that it raises."""
        from multiprocessing.connection import Client

        if not (address := self.address or _addresses.get(self.process)):
            raise Unreachable
        # A connection is taken out while it is in use, so a signal handler makes another, and
        # one whose call was interrupted is never used again.
        idle, name = vars(_idle), f"{os.getpid()} {address}"
        try:
            connection = idle.pop(name, None) or Client(address)
            connection.send((self.key, arguments))
            answer = connection.recv()
        except (OSError, EOFError) as error:
            raise Unreachable from error
        idle[name] = connection
        if isinstance(answer, CallError | Unreachable):
            raise answer
        return answer


_idle = threading.local()
_keys = itertools.count()
_served: "weakref.WeakValueDictionary[int, Callable[..., Any]]" = weakref.WeakValueDictionary()
# These are where this process and those that it was forked from listen.
_addresses: dict[int, str] = {}
_sockets: "set[Listener | Connection]" = set()
_opening = threading.RLock()


def serve(function: Callable[..., Any]) -> Route:
    """Lets children call a function for as long as it lives."""
    _served[key := next(_keys)] = function
    return Route(os.getpid(), key)


def _listen() -> None:
    # Most programs never get here, and are spared the import.
    from multiprocessing.connection import Listener

    # If there is nowhere to listen, the children say so when they have something to report.
    with _opening, suppress(OSError, RuntimeError):
        if os.getpid() not in _addresses:
            # The socket is in a folder that only this user can enter.
            listener = Listener(backlog=128)
            _start(_accept, listener)
            _addresses[os.getpid()] = str(listener.address)


def _start(serve: Callable[[Any], None], socket: "Listener | Connection") -> None:
    def run() -> None:
        with suppress(OSError, EOFError), socket:
            serve(socket)
        _sockets.discard(socket)

    _sockets.add(socket)
    threading.Thread(target=run, name="runwatch-children", daemon=True).start()


def _accept(listener: "Listener") -> None:
    while True:
        _start(_answer, listener.accept())


def _answer(connection: "Connection") -> None:
    while True:
        key, arguments = connection.recv()
        try:
            connection.send(_served.get(key, _gone)(*arguments))
        except (CallError, Unreachable) as error:
            connection.send(error.with_traceback(None))


def _gone(*_: object) -> None:
    raise Unreachable


def _before_fork() -> None:
    if _served:
        _listen()


def _after_fork() -> None:
    """Closes the parent's sockets, or its children would wait for it after it has died."""
    global _opening
    _opening = threading.RLock()
    _served.clear()
    while _sockets:
        with suppress(OSError):
            _sockets.pop().close()


forks.register(before=_before_fork, after_in_child=_after_fork)
