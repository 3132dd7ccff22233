"""Goes through an owner's unfinished work in slices, for a budget or a cancel."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from runwatch.v1.operation_pb2 import STATE_AWAITING_APPROVAL
from runwatch_server.common.record_pb2 import GroupControl, TreeCancel
from runwatch_server.common.selection import Owner
from runwatch_server.kernel.records import filters, members
from runwatch_server.kernel.records.rows import Row
from runwatch_server.lifecycle import states
from runwatch_server.sql.scans import LARGEST_WINDOW

if TYPE_CHECKING:
    from runwatch_server.kernel.transaction import Transaction

SLICE = 200
_MAYBE_ACTIVE = [*states.AT_WORK, STATE_AWAITING_APPROVAL]
# Passing over this many rows costs about as much as a command.
_ROWS_A_COMMAND = 20

# It stops the operations with these seqs, and yields each. It may give up once the commit is full.
Stop = Callable[[list[int]], Iterable[Row]]


def step(tx: "Transaction", owner: Owner, cursor: GroupControl | TreeCancel, stop: Stop) -> bool:
    """Does the next slice, and says whether that was the last.

    Active work goes first, since it is spending. Of a group, nothing else is stopped.
    """
    tally, reach = tx.tallies.get(owner), None
    if not cursor.past_active:
        if tally.any_active:
            seqs, reach = members.unfinished(
                tx.session, owner, cursor.swept_through, LARGEST_WINDOW
            )
            tx.count(0, 3 + len(seqs) // _ROWS_A_COMMAND)
            reach = _run(stop, filters.matching(tx.session, seqs, {"state": _MAYBE_ACTIVE}), reach)
        if reach is None and owner.is_tree:
            cursor.past_active, cursor.swept_through = True, 0
    if cursor.past_active and tally.unfinished:
        tx.count(0, 3)
        reach = _run(stop, *members.unfinished(tx.session, owner, cursor.swept_through, SLICE))
    if reach is None:
        cursor.ClearField("swept_through")
    else:
        cursor.swept_through = reach
    tx.tallies.save(owner)
    return reach is None


def _run(stop: Stop, seqs: list[int], reach: int | None) -> int | None:
    stopped = sum(1 for _ in stop(seqs[:SLICE]))
    return seqs[stopped] - 1 if stopped < len(seqs) else reach
