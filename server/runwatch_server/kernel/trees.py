"""The cancel that goes down a tree, and what a parent's timers must know of its descendants.

A cancel is stored once, in its tree's tally. Loading a descendant applies it, so none can be
claimed or given a child meanwhile, and a sweep has only to load each of them in turn.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

from runwatch_server import lifecycle
from runwatch_server.common.access import Actor
from runwatch_server.common.record_pb2 import TreeCancel
from runwatch_server.common.selection import Owner, ancestors_of
from runwatch_server.kernel import sweeps
from runwatch_server.kernel.records.rows import Row
from runwatch_server.lifecycle import trees

if TYPE_CHECKING:
    from runwatch_server.kernel.transaction import Transaction


def after_command(tx: "Transaction", row: Row, command: lifecycle.Command) -> Owner | None:
    """Begins to cancel what is below a parent, if the command calls for it. Returns that tree."""
    if (cancel := trees.cancel_below(row.record, command)) is None or _cancel_above(tx, row):
        return None
    tally = tx.tallies.get(tree := Owner.of_tree(row.seq, row.key.scope))
    if tally.cancel or tally.unfinished == (0 if row.record.operation.done else 1):
        return None
    tally.cancel, cancel.swept_through, cancel.swept_at = cancel, 0, tx.now
    tx.tallies.save(tree)
    return tree


def enforce(tx: "Transaction", row: Row) -> None:
    """Gives a descendant the cancel of an ancestor, if it has not had that."""
    if trees.takes_children(row.record) and (cancel := _cancel_above(tx, row)):
        actor = Actor(cancel.actor, cancel.on_behalf_of)
        tx.change(row, lifecycle.Cancel(cancel.reason, actor), actor)


def sweep(tx: "Transaction", tree: Owner) -> None:
    """Cancels the next few descendants. The tally's deadline has a timer go on from there."""
    if cancel := tx.tallies.get(tree).pending_cancel:
        # Its deadline moves on with each slice, so that large trees take turns.
        cancel.swept_at = tx.now
        sweeps.step(tx, tree, cancel, lambda seqs: tx.rows(seqs, can_wait=True))


def with_descendants(tx: "Transaction", row: Row, timer: lifecycle.Timer) -> lifecycle.Timer:
    tally = tx.tallies.get(Owner.of_tree(row.seq, row.key.scope))
    # Only unfinished work can stall, so the parent is one of those that the tally counts.
    below = tally.unfinished > 1
    return replace(timer, unfinished_below=below, last_ended_below=tally.last_ended_at)


def _cancel_above(tx: "Transaction", row: Row) -> TreeCancel | None:
    """The nearest, which is also the earliest, since none is begun below another."""
    tallies = map(tx.tallies.get, reversed(ancestors_of(row.record)))
    return next((tally.cancel for tally in tallies if tally.cancel), None)
