# Generated from asyncio/read.py by `make format`. Edit that file instead.
"""Methods that read operations, their histories and the workers, or let an end user do so."""

from collections.abc import Generator, Mapping
from datetime import datetime

from runwatch._api.base import ClientBase
from runwatch._calls import filters, gets, pages
from runwatch._models.operation import Event, Operation
from runwatch._models.workers import ListedWorker
from runwatch._transport import rpc
from runwatch._transport.threads import drive, iterate
from runwatch._values.empty import optional_text, optional_texts, refuse_empty
from runwatch._values.relatives import Work, scope_for
from runwatch._values.scalars import Seconds, Several, to_duration
from runwatch.shared.enums import LIST_ORDERS
from runwatch.v1 import status_service_pb2 as pb
from runwatch.v1.access_service_pb2 import CreateTicketRequest
from runwatch.v1.worker_service_pb2 import ListWorkersRequest


class ReadMethods(ClientBase):
    def get(self, id: str) -> Operation:
        """Returns the operation as it is now, with its input. Raises NotFound if there is none."""
        return Operation(drive(gets.get(self._caller, id)))

    def list(
        self,
        *,
        ids: Several = None,
        kinds: Several = None,
        states: Several = None,
        names: Several = None,
        group: str | None = None,
        parent: Work | None = None,
        root: Work | None = None,
        roots_only: bool = False,
        tags: Mapping[str, str] | None = None,
        account: str | None = None,
        done: bool | None = None,
        ended_after: datetime | None = None,
        ended_before: datetime | None = None,
        order: str = "created",
        limit: int | None = None,
        workspace: str | None = None,
        environment: str | None = None,
    ) -> Generator[Operation, None, None]:
        """Yields the matching operations, the latest created first, fetching pages as needed.

        With `order="ended"`, it yields only finished work, the latest ending first.
        """
        pages.check_limit(limit)
        filter = filters.select(
            ids,
            kinds,
            names,
            group,
            tags,
            states,
            done,
            ended_after,
            ended_before,
            account=account,
            parent=parent,
            root=root,
            roots_only=roots_only,
            read_only=True,
        )
        request = pb.ListRequest(
            filter=filter,
            order=LIST_ORDERS.number(order, "order"),
            scope=scope_for(self._caller.scope(workspace, environment), parent, root),
        )
        limit = 0 if filter is None else limit
        return iterate(
            pages.items(
                self._caller, rpc.LIST, request, lambda page: page.operations, Operation, limit
            )
        )

    def events(self, id: str, *, newest_first: bool = False) -> Generator[Event, None, None]:
        """Yields one operation's history, as far back as the server keeps events."""
        request = pb.ListEventsRequest(id=id, newest_first=newest_first, scope=self._caller.scope())
        return iterate(
            pages.items(self._caller, rpc.LIST_EVENTS, request, lambda page: page.events, Event)
        )

    def workers(
        self,
        *,
        limit: int | None = None,
        workspace: str | None = None,
        environment: str | None = None,
    ) -> Generator[ListedWorker, None, None]:
        """Yields by name the workers that were heard in the last minute, and have not gone."""
        pages.check_limit(limit)
        request = ListWorkersRequest(scope=self._caller.scope(workspace, environment))
        return iterate(
            pages.items(
                self._caller,
                rpc.LIST_WORKERS,
                request,
                lambda page: page.workers,
                ListedWorker,
                limit,
            )
        )

    def ticket(
        self,
        ids: Several = None,
        *,
        group: str | None = None,
        account: str | None = None,
        streams: Several = None,
        with_results: bool = False,
        ttl: Seconds | None = None,
    ) -> str:
        """Returns a ticket, with which an end user's page can follow some work and nothing else.

        Give exactly one of `ids`, `group` and `account`. `streams` names the output that it may
        read. It lasts for `ttl`, by default 15 minutes and at most 24 hours.
        """
        refuse_empty(listed := optional_texts(ids, "ids"), "ids")
        request = CreateTicketRequest(
            ids=listed,
            group_id=optional_text(group, "group"),
            account=optional_text(account, "account"),
            streams=optional_texts(streams, "streams"),
            with_results=with_results,
            ttl=to_duration(ttl, "ttl"),
        )
        return (drive(self._caller.call_in_scope(rpc.CREATE_TICKET, request))).ticket
