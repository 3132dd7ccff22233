"""The steps of a purge. Each is bounded, and a purge that was cut short can be run again."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, literal_column, select, true, tuple_

from runwatch_server.common.selection import AccountKey, Key, Scope
from runwatch_server.store.labels import Labelled
from runwatch_server.store.parts.rows import Row
from runwatch_server.store.prepared import Prepared, among, having, insert_into
from runwatch_server.store.tables import entries, erasures, outbox, usage
from runwatch_server.store.transaction import Transaction
from runwatch_server.store.write_queue import Write
from runwatch_server.store.writes.webhooks import OUTBOX_STEP, forget_outbox

STEP = 200
_ENTRIES_AT_ONCE = 1000

_MARK_USAGE = Prepared(usage.update().where(among(usage.c.seq, "seqs")).values(erased=true()))
_DROP_ERASURES = Prepared(
    erasures.delete().where(*having(erasures, *Scope._fields), among(erasures.c.seq, "seqs"))
)
_ADD_ERASURES = insert_into(erasures)
_blank = entries.update().values(reason=literal_column("''"))
_with_reasons = select(*entries.primary_key).where(
    among(entries.c.seq, "seqs"), entries.c.reason != ""
)
_REASONS_LEFT = Prepared(_with_reasons.limit(1))
_ERASE_REASONS = Prepared(
    _blank.where(tuple_(*entries.primary_key).in_(_with_reasons.limit(_ENTRIES_AT_ONCE)))
)
_ERASE_RANGE = Prepared(
    _blank.where(
        *having(entries, "balance_id"),
        entries.c.number > bindparam("after"),
        entries.c.number <= bindparam("through"),
        entries.c.reason != "",
    )
)
_IN_OUTBOX = Prepared(select(outbox.c.number).where(among(outbox.c.seq, "seqs")).limit(OUTBOX_STEP))


@dataclass
class Erasure:
    """The operations that are yet to be erased, and how far the first has come."""

    seqs: Sequence[int]
    # Its events from this revision on are tombstones, up to `newest`. 0 means that none is.
    position: int = 0
    newest: int = 0
    purged: int = 0


class EraseOperations(Write[Erasure]):
    """Erases some finished operations, or what those that retention has deleted left behind."""

    deletes = True

    def __init__(self, scope: Scope, erasure: Erasure) -> None:
        self._scope, self._erasure = scope, erasure

    @property
    def commands(self) -> int:
        return 5 * min(STEP, len(self._erasure.seqs))

    def run(self, tx: Transaction) -> Erasure:
        todo = self._erasure
        seqs, position, newest, purged = (
            tx.operations.deletable(todo.seqs[:STEP], tx.room),
            todo.position,
            todo.newest,
            todo.purged,
        )
        tx.note_purge()
        tx.usage.flush()
        tx.balances.flush()
        tx.session.write(_ERASE_REASONS, seqs=seqs)
        tx.outbox.flush()
        numbers = [number for (number,) in tx.session.read(_IN_OUTBOX, seqs=seqs)]
        forget_outbox(tx, numbers)
        if len(numbers) == OUTBOX_STEP or tx.session.read(_REASONS_LEFT, seqs=seqs):
            return todo
        labels: dict[int, str] = {}
        for seq in seqs:
            row = next(tx.rows([seq]), None)
            # A refund or a new link may have added an event since the last step.
            if row and row.record.operation.revision != newest:
                position, newest = 0, row.record.operation.revision
            following, size = tx.events.bury(seq, position)
            tx.count(size, 5)
            position = following or 0
            if following:
                break
            labels[seq] = _delete(tx, row) if row else "[]"
            purged += bool(row)
            if tx.full:
                break
        scope = self._scope._asdict()
        tx.session.write(_MARK_USAGE, seqs=list(labels))
        tx.session.write(_DROP_ERASURES, **scope, seqs=list(labels))
        rows = [scope | {"seq": seq, "labels": text} for seq, text in labels.items()]
        tx.session.write_many(_ADD_ERASURES, rows)
        return Erasure(todo.seqs[len(labels) :], position, newest, purged)


def _delete(tx: Transaction, row: Row) -> str:
    """Deletes an operation, and returns as JSON the labels that no row of usage has for it."""
    operation = row.record.operation
    replaced = operation.rerun_of and not operation.rerun_as
    if replaced and (original := tx.find(Key(*row.key.scope, operation.rerun_of))):
        # No answer shows this field, so it can be set in place.
        original.record.purged_rerun = operation.state
        tx.operations.save(original)
    tx.delete(row)
    if row.record.HasField("usage"):
        return "[]"
    return json.dumps(list(Labelled.of_operation(row.seq, operation).labels()))


@dataclass
class EraseReasons(Write[int | None]):
    """Erases the reasons of some of an account's entries, and returns where to go on, if at all."""

    account: AccountKey
    after: int
    deletes = True

    def run(self, tx: Transaction) -> int | None:
        balance, through = tx.balances.balance(self.account), self.after + _ENTRIES_AT_ONCE
        tx.balances.flush()
        tx.session.write(_ERASE_RANGE, balance_id=balance.id, after=self.after, through=through)
        return through if through < balance.entries else None
