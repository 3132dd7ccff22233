"""The steps of a purge. Each is bounded, and a purge that was cut short can be run again."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, literal_column, select, true, tuple_

from runwatch.v1.operation_pb2 import Operation
from runwatch_server.common.selection import Owner, Scope
from runwatch_server.features.credits.balances import AccountKey, Credits
from runwatch_server.features.credits.tables import entries
from runwatch_server.features.purge.labels import Labelled
from runwatch_server.features.purge.tables import erasures
from runwatch_server.features.usage.tables import usage
from runwatch_server.features.webhooks.tables import outbox
from runwatch_server.features.webhooks.writes import OUTBOX_STEP, forget_outbox
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write import Write, as_write
from runwatch_server.sql.prepared import Prepared, among, having

_OPERATIONS_AT_ONCE = 200
_ENTRIES_AT_ONCE = 1000

_MARK_USAGE = Prepared(usage.update().where(among(usage.c.seq, "seqs")).values(erased=true()))
_GROUPS_IN_USAGE = Prepared(
    select(usage.c.seq, usage.c.group_id).where(among(usage.c.seq, "seqs"), ~usage.c.erased)
)
_PENDING = Prepared(
    select(erasures.c.seq).where(*having(erasures, *Scope._fields), among(erasures.c.seq, "seqs"))
)
# The person for whom a token acted may be the customer, and so goes with the reason.
_blank = entries.update().values(reason=literal_column("''"), on_behalf_of=literal_column("''"))
_has_text = (entries.c.reason != "") | (entries.c.on_behalf_of != "")
_with_reasons = select(*entries.primary_key).where(among(entries.c.seq, "seqs"), _has_text)
_REASONS_LEFT = Prepared(_with_reasons.limit(1))
_ERASE_REASONS = Prepared(
    _blank.where(tuple_(*entries.primary_key).in_(_with_reasons.limit(_ENTRIES_AT_ONCE)))
)
_ERASE_RANGE = Prepared(
    _blank.where(
        *having(entries, "balance_id"),
        entries.c.number > bindparam("after"),
        entries.c.number <= bindparam("through"),
        _has_text,
    )
)
_IN_OUTBOX = Prepared(select(outbox.c.number).where(among(outbox.c.seq, "seqs")).limit(OUTBOX_STEP))


@dataclass
class Erasure(Write["Erasure"]):
    """Erases some finished operations, or what those that retention has deleted left behind.

    It returns the write that goes on from there, which has no `seqs` at the end.
    """

    scope: Scope
    seqs: Sequence[int]
    # The first one's events from this revision up to `newest` are tombstones. 0 means that none is.
    position: int = 0
    newest: int = 0
    purged: int = 0

    deletes = True

    @property
    def commands(self) -> int:
        return 5 * min(_OPERATIONS_AT_ONCE, len(self.seqs))

    def run(self, tx: Transaction) -> "Erasure":
        seqs = tx.operations.deletable(self.seqs[:_OPERATIONS_AT_ONCE], tx.room)
        position, newest, purged = self.position, self.newest, self.purged
        # Every server drops the events that it holds in memory when this number rises.
        tx.counter = tx.counter._replace(purges=tx.counter.purges + 1)
        tx.session.write(_ERASE_REASONS, seqs=seqs)
        numbers = [number for (number,) in tx.session.read(_IN_OUTBOX, seqs=seqs)]
        forget_outbox(tx, numbers)
        if len(numbers) == OUTBOX_STEP or tx.session.read(_REASONS_LEFT, seqs=seqs):
            return self
        # For each that is finished: the operation, if a row or an event has still shown it.
        erased: dict[int, Operation | None] = {}
        for seq in seqs:
            row = next(tx.rows([seq]), None)
            # A refund or a new link may have added an event since the last step.
            if row and row.record.operation.revision != newest:
                position, newest = 0, row.record.operation.revision
            following, size, shown = tx.events.make_tombstones(seq, position)
            tx.count(size, 5)
            position = following or 0
            if following:
                break
            erased[seq] = row.record.operation if row else shown
            if row:
                _unlink_reruns(tx, row)
                tx.delete(row)
                purged += 1
            if tx.full:
                break
        _note_erased(tx, self.scope, erased)
        return Erasure(self.scope, self.seqs[len(erased) :], position, newest, purged)


def _unlink_reruns(tx: Transaction, row: Row) -> None:
    """Lets an original that is left know how its reruns ended, so that it can be rerun again."""
    record, operation = row.record, row.record.operation
    if not (original_id := record.earlier_original or operation.rerun_of):
        return
    # No answer shows these fields, so they can be set in place.
    if operation.rerun_as and (rerun := tx.find(row.key._replace(id=operation.rerun_as))):
        rerun.record.earlier_original = original_id
        tx.operations.save(rerun)
    elif (original := tx.find(row.key._replace(id=original_id))) and original.seq < row.seq:
        original.record.purged_rerun = record.purged_rerun or operation.state
        tx.operations.save(original)


def _note_erased(tx: Transaction, scope: Scope, erased: dict[int, Operation | None]) -> None:
    """Leaves their labels to be looked for. One that is erased for a second time adds nothing."""
    session, seqs = tx.session, list(erased)
    pending = {seq for (seq,) in session.read(_PENDING, **scope._asdict(), seqs=seqs)}
    groups: dict[int, str] = dict(session.read(_GROUPS_IN_USAGE, seqs=seqs))
    groups |= {seq: operation.group_id for seq, operation in erased.items() if operation}
    for key in (Owner(group_id, *scope) for group_id in groups.values() if group_id):
        tx.tallies.get(key).erased += 1
        tx.tallies.save(key)
    for seq in groups.keys() - pending:
        operation = erased[seq]
        labels = list(Labelled.of_operation(seq, operation).labels()) if operation else []
        session.insert(erasures, {**scope._asdict(), "seq": seq, "labels": json.dumps(labels)})
    session.write(_MARK_USAGE, seqs=seqs)


@as_write(deletes=True)
def erase_reasons(tx: Transaction, account: AccountKey, after: int) -> int | None:
    """Erases the reasons of some of an account's entries, and returns where to go on, if at all."""
    balance, through = tx.part(Credits).balance(account), after + _ENTRIES_AT_ONCE
    tx.session.write(_ERASE_RANGE, balance_id=balance.id, after=after, through=through)
    return through if through < balance.entries else None
