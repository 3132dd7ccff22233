"""Sends the calls of every client that was given no address to a test's server."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from runwatch._transport.caller import Caller
from runwatch._transport.connection import Connection
from runwatch._transport.credentials import Credentials
from runwatch._transport.runtime import Runtime

_TICKET_PREFIX = "rwt_"


class _Redirect:
    def __init__(self, to: Caller) -> None:
        self._to = to
        self._connections: dict[Runtime, Connection] = {to.runtime: to.connection}

    def apply(self, caller: Caller) -> Caller:
        runtime, to = caller.runtime, self._to
        if runtime not in self._connections:
            self._connections.setdefault(runtime, Connection(to.connection.target, runtime))
        # The test's server refuses every token, but it takes its own tickets.
        has_ticket = caller.credentials.token.startswith(_TICKET_PREFIX)
        return replace(
            caller,
            connection=self._connections[runtime],
            credentials=caller.credentials if has_ticket else Credentials(),
            workspace=(caller if "workspace" in caller.explicit else to).workspace,
            environment=(caller if "environment" in caller.explicit else to).environment,
        )


_current: _Redirect | None = None


@contextmanager
def redirect(to: Caller) -> Iterator[None]:
    """Within the block, `resolve` gives callers the server and the scope of `to`."""
    global _current
    outer, _current = _current, _Redirect(to)
    try:
        yield
    finally:
        _current = outer


def resolve(caller: Caller) -> Caller:
    """Returns the caller to use now. What outlives a test must keep the original, not this."""
    current = _current
    return caller if current is None or "address" in caller.explicit else current.apply(caller)
