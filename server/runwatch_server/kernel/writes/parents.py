"""Finds the parent of new work, and links the two. lifecycle/trees.py has the rules."""

from collections.abc import Iterable

from runwatch.shared.errors import LimitExceeded, NotFound
from runwatch_server.common import bounds
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import Key, Owner, owners_of
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.lifecycle import trees
from runwatch_server.lifecycle.tally import Tally


def load(tx: Transaction, keys: Iterable[Key]) -> None:
    """Loads a batch's parents before any is judged, since the timers of one may stop another."""
    size = 0
    for key in keys:
        size += row.size if (row := tx.find(key, can_wait=True)) else 0
        if size > bounds.PARENT_BYTES:
            raise LimitExceeded(
                "specs name parents that are larger than 16 MiB together; send smaller batches",
                field="specs",
            )


def get(tx: Transaction, key: Key, field: str) -> Record:
    if row := tx.find(key, can_wait=True):
        return row.record
    raise NotFound(
        f"{field}.parent_id: there is no operation {key.id} in {'/'.join(key.scope)}",
        field=f"{field}.parent_id",
        metadata={"id": key.id},
    )


def of_rerun(tx: Transaction, original: Row) -> Record | None:
    """The original's parent, if that still takes children."""
    if not (parent_id := original.record.operation.parent_id):
        return None
    parent = tx.find(original.key._replace(id=parent_id), can_wait=True)
    # The id of a parent that has been deleted may now be that of other work.
    if parent is None or parent.seq != original.record.ancestors[-1].seq:
        return None
    return parent.record if trees.takes_children(parent.record) else None


def link(tx: Transaction, key: Key, child: Record) -> None:
    """Completes the record of a child that is about to be inserted below the parent at `key`."""
    parent = tx.operations.find(key)
    assert parent is not None
    record = parent.record
    seqs = [*(ancestor.seq for ancestor in record.ancestors), parent.seq]
    for ancestor, seq in zip(child.ancestors, seqs, strict=True):
        ancestor.seq = seq
    if not record.has_children:
        # No answer shows these fields, so they can be set in place.
        record.has_children, record.seq = True, parent.seq
        parent.owners = owners_of(record)
        tx.operations.save(parent)
        tree = Owner.of_tree(parent.seq, key.scope)
        tx.tallies.add(tree, Tally.of_tree(record, tx.now))
        tx.memberships.add(parent.seq, [tree])
