"""The process's output senders. Reporters on one operation share one, which keeps their order."""

import logging
import weakref
from collections.abc import Hashable
from typing import NamedTuple

from runwatch._output.sender import PENDING_TOKEN, OutputSender
from runwatch._output.writer import OutputWriter
from runwatch._transport import exits, forks
from runwatch._transport.caller import Caller
from runwatch._transport.connection import Connection
from runwatch._transport.runtime import Runtime
from runwatch._transport.threads import THREADS, drive
from runwatch.shared.errors import CallError

logger = logging.getLogger("runwatch.output")

# Closing a client, detaching a claim and leaving the program wait out no longer outage than this.
LONGEST_FINAL_FLUSH = 30.0


class _Key(NamedTuple):
    connection: Connection
    credentials: Hashable
    workspace: str
    environment: str
    id: str
    token: str


# A sender lives for as long as a claim or a reporter uses it, or it has something to send.
_senders: "weakref.WeakValueDictionary[_Key, OutputSender]" = weakref.WeakValueDictionary()


def _key(caller: Caller, id: str, token: str) -> _Key:
    scope = (caller.workspace, caller.environment)
    return _Key(caller.connection, caller.credentials.key, *scope, id, token)


def find_sender(caller: Caller, id: str, token: str) -> OutputSender | None:
    return _senders.get(_key(caller, id, token)) if _senders else None


def new_writer(caller: Caller, id: str, token: str) -> OutputWriter:
    exits.expect_flush()
    key = _key(caller, id, token)
    # Two pending claims on one id will get different tokens, so they cannot share a sender.
    if (known := _senders.get(key)) and (known.closed or token == PENDING_TOKEN):
        _senders.pop(key, None)
    return OutputWriter(id, _senders.setdefault(key, OutputSender(caller, id, token)))


async def close_output(caller: Caller) -> None:
    """Sends what a client's claims and reporters have written, before the client is closed."""
    await _flush_all(caller.runtime, caller.connection)
    if twin := caller.connection.twin:
        await twin.close()


async def _flush_all(runtime: Runtime, connection: Connection | None = None) -> None:
    unreachable = set()
    for key, sender in _senders.copy().items():
        if connection in (None, key.connection) and key.connection not in unreachable:
            sender.end_text()
            try:
                await sender.final_flush(runtime, LONGEST_FINAL_FLUSH)
            except CallError as outage:
                unreachable.add(key.connection)
                logger.warning("the last output of %s is not recorded: %s", key.id, outage)


def _after_fork() -> None:
    for sender in list(_senders.values()):
        sender.reset()


exits.at_exit(lambda: drive(_flush_all(THREADS)))
forks.register(after_in_child=_after_fork)
