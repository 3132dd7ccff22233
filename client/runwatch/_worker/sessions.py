"""The sessions of a process: one for each worker, and one for its other claims on a service."""

import threading
import weakref

from runwatch._transport import forks
from runwatch._transport.caller import Caller
from runwatch._transport.threads import THREADS, drive
from runwatch._worker.holdings import Describe
from runwatch._worker.phases import Phase
from runwatch._worker.session import Session
from runwatch.v1.operation_pb2 import Operation

_sessions: weakref.WeakValueDictionary[object, Session] = weakref.WeakValueDictionary()
_lock = threading.Lock()
_cut_by_fork: list[Session] = []


def for_worker(caller: Caller, places: int, describe: Describe) -> Session:
    session = Session(caller, places, describe)
    with _lock:
        _sessions[session.id] = session
    return session


def shared(caller: Caller) -> Session:
    """Returns the session of the claims that have this service, token and event loop."""
    with _lock:
        if (session := _sessions.get(key := _key(caller))) is None:
            session = _sessions[key] = Session(caller)
    return session


async def rest(caller: Caller) -> None:
    """Lets a client's connection close, unless the session that it shares still has claims."""
    for one in {caller, caller.on_threads()}:
        with _lock:
            if not (session := _sessions.get(key := _key(one))) or session.claims:
                continue
            # Later claims get a new session, and not one that has the closed connection.
            _sessions[session.id] = _sessions.pop(key)
        await session.rest(caller.runtime)


def is_held_here(operation: Operation) -> bool:
    """Whether this process renews a claim on the operation. A restarted one may reuse its name."""
    return any(
        (own.id, own.scope, own.created_at) == (operation.id, operation.scope, operation.created_at)
        for session in _all()
        for claim in session.claims.copy().values()
        if claim.phase is not Phase.DROPPED and (own := claim.as_claimed)
    )


def _key(caller: Caller) -> tuple[object, ...]:
    return caller.connection.target, caller.credentials.key, caller.runtime, caller.runtime.loop()


def _all() -> list[Session]:
    return [session for ref in _sessions.valuerefs() if (session := ref())]


def _before_fork() -> None:
    blocking = (session for session in _all() if session.caller.runtime is THREADS)
    _cut_by_fork[:] = (session for session in blocking if session.claims and session.is_open)


def _after_fork_in_parent() -> None:
    """Opens again the streams that the fork has cut, since the next call may hold the GIL."""
    while _cut_by_fork:
        drive(_cut_by_fork.pop().opened())


def _after_fork_in_child() -> None:
    global _sessions, _lock
    _sessions, _lock = weakref.WeakValueDictionary(), threading.Lock()
    _cut_by_fork.clear()


forks.register(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
