"""The outbox part of a transaction: it notes what webhooks must be told, along with its cause.

An event takes one row however many webhooks want it. Each of them makes its deliveries later.
"""

import secrets
from dataclasses import replace
from typing import Any, NamedTuple

from google.protobuf.field_mask_pb2 import FieldMask
from sqlalchemy import bindparam, func, select

from runwatch.v1.event_pb2 import Event
from runwatch.v1.status_service_pb2 import Group
from runwatch_server.common.record_pb2 import StoredWebhook
from runwatch_server.common.selection import Scope, Selection
from runwatch_server.features.webhooks.rules import LARGEST_EVENT, EventType, types_of_change
from runwatch_server.kernel.log.event_log import LoggedEvent
from runwatch_server.kernel.tables import outbox, webhooks
from runwatch_server.sql.counter import Counter
from runwatch_server.sql.prepared import Prepared, among, having, insert_into
from runwatch_server.sql.session import Session

_CACHED_SCOPES = 1000
# What is sent of a large event, and what its line of text and a purge's filter need.
_KEPT_OF_LARGE = FieldMask(
    paths=[
        *("id", "scope", "kind", "name", "state", "done", "failure"),
        *("group_id", "account", "tags", "cost_usd"),
    ]
)

IN_SCOPE = Prepared(select(webhooks.c.data).where(*having(webhooks, *Scope._fields)))
_INSERT = insert_into(outbox)
_MARK_UNREAD = Prepared(
    webhooks.update()
    .where(among(webhooks.c.id, "ids"))
    .values(unread=func.coalesce(webhooks.c.unread, bindparam("first")), due_at=bindparam("now"))
)


class _Listener(NamedTuple):
    id: str
    types: frozenset[str]
    selection: Selection


# The webhooks that queue events, by the counter's `webhooks` and scope. That number is random, so a
# transaction that is rolled back leaves nothing here that another could find.
_listeners: dict[tuple[int, Scope], list[_Listener]] = {}


class Outbox:
    def __init__(self, session: Session, counter: Counter) -> None:
        self.version = counter.webhooks
        self.number = counter.outbox
        # The webhooks that have been given something to do.
        self.woken: set[str] = set()
        self._session = session
        self._now = counter.alive_at
        self._rows: list[dict[str, Any]] = []
        self._recipients: set[str] = set()

    def note_new_listeners(self) -> None:
        self.version = secrets.randbits(62) + 1

    def add_change(self, scope: Scope, seq: int, logged: LoggedEvent) -> None:
        """Takes an event that changes its operation's state."""
        event, body = logged.event, logged.body
        matching = [one for one in self._listening(scope) if one.selection.matches(event)]
        for type in types_of_change(event) if matching else ():
            if ids := [one.id for one in matching if type in one.types]:
                truncated = len(body) > LARGEST_EVENT
                data = _cut_down(event).SerializeToString() if truncated else body
                self._add(scope, type, ids, data, seq, event.operation.id, truncated)

    def add_warning(self, scope: Scope, group: Group) -> None:
        if ids := [
            one.id
            for one in self._listening(scope)
            if EventType.BUDGET_WARNING in one.types and _hears_of(one.selection, group)
        ]:
            self._add(scope, EventType.BUDGET_WARNING, ids, group.SerializeToString())

    def flush(self) -> None:
        if self._rows:
            self._session.write_many(_INSERT, self._rows)
            first = self._rows[0]["number"]
            self._session.write(_MARK_UNREAD, ids=[*self._recipients], first=first, now=self._now)
            self.woken |= self._recipients
            self._rows, self._recipients = [], set()

    def _add(
        self,
        scope: Scope,
        type: EventType,
        ids: list[str],
        data: bytes,
        seq: int | None = None,
        operation_id: str = "",
        truncated: bool = False,
    ) -> None:
        self.number = max(self.number + 1, self._now)
        self._recipients.update(ids)
        self._rows.append(
            {
                "number": self.number,
                **scope._asdict(),
                "type": type.value,
                "seq": seq,
                "operation_id": operation_id,
                "recipients": " ".join(ids),
                "truncated": truncated,
                "data": data,
            }
        )

    def _listening(self, scope: Scope) -> list[_Listener]:
        if not self.version:
            return []
        if (found := _listeners.get((self.version, scope))) is None:
            rows = self._session.read(IN_SCOPE, **scope._asdict())
            found = [
                _Listener(
                    webhook.id,
                    frozenset(webhook.types),
                    replace(Selection.of_filter(webhook.filter), arrivals_only=True),
                )
                for stored in (StoredWebhook.FromString(data) for (data,) in rows)
                if not (webhook := stored.webhook).disabled or stored.keeps_queueing
            ]
            if len(_listeners) >= _CACHED_SCOPES:
                _listeners.clear()
            _listeners[self.version, scope] = found
        return found


def _hears_of(selection: Selection, group: Group) -> bool:
    """A webhook that is meant for one customer must not be told of everyone's budgets."""
    if selection.group_id:
        return selection.group_id == group.group_id
    return not (selection.tags or selection.ids)


def _cut_down(event: Event) -> Event:
    kept = Event(revision=event.revision, cause=event.cause, previous_state=event.previous_state)
    _KEPT_OF_LARGE.MergeMessage(event.operation, kept.operation)
    return kept
