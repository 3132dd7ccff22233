"""The calls of WorkerService that are about workers and their sessions."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Sequence

from runwatch.v1 import worker_service_pb2 as pb
from runwatch.v1.operation_pb2 import Filter
from runwatch_server.common import bounds
from runwatch_server.common.access import Permission
from runwatch_server.common.record_pb2 import PageToken
from runwatch_server.common.selection import Key
from runwatch_server.feed.subscription import Subscription
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.records.supply import PageOfWorkers
from runwatch_server.kernel.signals import session_channel
from runwatch_server.kernel.store import Store
from runwatch_server.kernel.writes.sessions import RenewSession
from runwatch_server.lifecycle import claims
from runwatch_server.rpc.call import Call
from runwatch_server.rpc.dispatch import needs
from runwatch_server.rpc.validation import fields, filters, holders, paging
from runwatch_server.sql.session import Session

_NOTICES_AT_ONCE = 100


class SessionService:
    def __init__(self, idle_seconds: float) -> None:
        self._idle_seconds = idle_seconds

    @needs(Permission.WORK)
    def OpenSession(
        self, request: pb.OpenSessionRequest, call: Call
    ) -> AsyncIterator[pb.OpenSessionResponse]:
        session = holders.session_number(request.session_id, "session_id", call.principal)
        return self._notices(session, deque(request.claim_tokens), call)

    async def _notices(
        self, session: int, unsent: deque[str], call: Call
    ) -> AsyncIterator[pb.OpenSessionResponse]:
        store, now = call.backend.store, asyncio.get_running_loop().time
        with Subscription(call.backend.feed, call.guard) as subscription:
            changed, respond_at = subscription.collect(session_channel(session)), 0.0
            # If this server has missed signals, the stream ends, and the next one starts afresh.
            while "" not in changed:
                subscription.check()
                if not unsent:
                    unsent.extend(changed)
                    changed.clear()
                if not unsent and now() < respond_at:
                    await subscription.sleep(respond_at)
                    continue
                tokens = [unsent.popleft() for _ in range(min(len(unsent), _NOTICES_AT_ONCE))]
                keyed = holders.tokens(tokens, "claim_tokens", call.principal)
                notices = await store.read(_read_notices, store, keyed) if keyed else []
                unsent.extendleft(tokens[len(notices) :])
                yield pb.OpenSessionResponse(notices=notices)
                respond_at, notices = now() + self._idle_seconds, []

    @needs(Permission.WORK)
    async def RenewSession(
        self, request: pb.RenewSessionRequest, call: Call
    ) -> pb.RenewSessionResponse:
        principal = call.principal
        session = holders.session_number(request.session_id, "session_id", principal)
        held = holders.tokens(request.claim_tokens, "claim_tokens", principal)
        left = holders.tokens(request.left_tokens, "left_tokens", principal)
        fields.number(request.settled_call, "settled_call")
        for name in ("waiting", "stopping"):
            fields.number(getattr(request, name), name, 1_000_000)
        reached = [(token, key) for token, key in left if key]
        write = RenewSession(session, request, held, reached)
        response, rest = await call.backend.store.write(write, call.size)
        while rest:
            more, rest = await call.backend.store.write(rest)
            response.MergeFrom(more)
        return response

    @needs(Permission.READ)
    async def ListWorkers(
        self, request: pb.ListWorkersRequest, call: Call
    ) -> pb.ListWorkersResponse:
        scopes, store = filters.check(Filter(), request.scope, call.principal), call.backend.store
        query = ("ListWorkers", request.scope.workspace, request.scope.environment)
        token = paging.read_token(request.page_token, *query)
        position = fields.label(token.text, "page_token"), token.position
        page = PageOfWorkers(
            scopes, paging.page_size(request.page_size), store.clock.read(), position
        )
        await store.read_in_slices(page)
        response = pb.ListWorkersResponse(workers=page.workers)
        if page.position:
            following = PageToken(text=page.position[0], position=page.position[1])
            response.next_page_token = paging.write_token(following, *query)
        return response


def _read_notices(
    session: Session, store: Store, tokens: Sequence[tuple[str, Key | None]]
) -> list[pb.Notice]:
    """Returns the notices of the first tokens, as many as fit into one response."""
    notices, room, now = [], bounds.PAGE_BYTES, store.clock.read()
    for token, key in tokens:
        notice = pb.Notice(claim_token=token, lost=True)
        if key and (record := queries.find_record(session, key)):
            notice.lost = not claims.holds(record, token)
            notice.operation.CopyFrom(store.view(session, [record], now)[0])
        notices.append(notice)
        if (room := room - notice.ByteSize()) < 0:
            break
    return notices
