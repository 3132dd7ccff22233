"""The outbox, which notes what webhooks must be told in the commit that causes it.

An event takes one row however many webhooks want it. Each of them makes its deliveries later.
"""

import secrets
from dataclasses import replace
from typing import NamedTuple

from google.protobuf.field_mask_pb2 import FieldMask
from sqlalchemy import bindparam, func, select

from runwatch.v1.event_pb2 import Event
from runwatch.v1.status_service_pb2 import Group
from runwatch_server.common.record_pb2 import StoredWebhook
from runwatch_server.common.selection import Scope, Selection
from runwatch_server.features.webhooks.rules import LARGEST_EVENT, EventType, types_of_change
from runwatch_server.features.webhooks.tables import outbox, webhooks
from runwatch_server.kernel.interface import Part
from runwatch_server.kernel.log.event_log import LoggedEvent
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.sql.prepared import Parameters, Prepared, among, having
from runwatch_server.sql.session import Session

# With its id after it, this tells the senders that a webhook has something to do.
WAKEUP = "webhook/"
_CACHED_SCOPES = 1000
# What is sent of a large event, and what its line of text and a purge's filter need.
_KEPT_OF_LARGE = FieldMask(
    paths=[
        *("id", "scope", "kind", "name", "state", "done", "failure"),
        *("group_id", "account", "tags", "parent_id", "root_id", "cost_usd"),
    ]
)

IN_SCOPE = Prepared(select(webhooks.c.data).where(*having(webhooks, *Scope._fields)))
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


def note_new_listeners(tx: Transaction) -> None:
    tx.counter = tx.counter._replace(webhooks=secrets.randbits(62) + 1)


class Outbox(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        # The webhooks that have new rows, with the first of those rows and the time.
        self._recipients: set[str] = set()
        self._first = self._now = 0

    def after_new_state(self, tx: Transaction, row: Row, logged: LoggedEvent) -> None:
        event, body, scope = logged.event, logged.body, row.key.scope
        matching = [one for one in self._listening(tx, scope) if one.selection.matches(event)]
        for type in types_of_change(event) if matching else ():
            if ids := [one.id for one in matching if type in one.types]:
                truncated = len(body) > LARGEST_EVENT
                data = _cut_down(event).SerializeToString() if truncated else body
                about = {"seq": row.seq, "operation_id": row.key.id, "truncated": truncated}
                self._add(tx, scope, type, ids, about | {"data": data})

    def add_warning(self, tx: Transaction, scope: Scope, group: Group) -> None:
        if ids := [
            one.id
            for one in self._listening(tx, scope)
            if EventType.BUDGET_WARNING in one.types and _hears_of(one.selection, group)
        ]:
            data = group.SerializeToString()
            content = {"seq": None, "operation_id": "", "truncated": False, "data": data}
            self._add(tx, scope, EventType.BUDGET_WARNING, ids, content)

    def _add(
        self, tx: Transaction, scope: Scope, type: EventType, ids: list[str], content: Parameters
    ) -> None:
        number = max(tx.counter.outbox + 1, tx.now)
        tx.counter = tx.counter._replace(outbox=number)
        header = {"number": number, "type": type.value, "recipients": " ".join(ids)}
        self._session.insert(outbox, {**header, **scope._asdict(), **content})
        if not self._recipients:
            self._first, self._now = number, tx.now
            self._session.defer(self._flush, webhooks)
        self._recipients.update(ids)
        tx.wakeups.update(WAKEUP + id for id in ids)

    def _flush(self) -> None:
        ids, self._recipients = list(self._recipients), set()
        self._session.write(_MARK_UNREAD, ids=ids, first=self._first, now=self._now)

    def _listening(self, tx: Transaction, scope: Scope) -> list[_Listener]:
        if not (version := tx.counter.webhooks):
            return []
        if (found := _listeners.get((version, scope))) is None:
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
            _listeners[version, scope] = found
        return found


def _hears_of(selection: Selection, group: Group) -> bool:
    """A webhook that is meant for one customer must not be told of everyone's budgets."""
    if selection.group_id:
        return selection.group_id == group.group_id
    return not (selection.tags or selection.ids or selection.parent_id or selection.root_id)


def _cut_down(event: Event) -> Event:
    kept = Event(revision=event.revision, cause=event.cause, previous_state=event.previous_state)
    _KEPT_OF_LARGE.MergeMessage(event.operation, kept.operation)
    return kept
