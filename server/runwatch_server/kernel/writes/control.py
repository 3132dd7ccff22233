"""Cancel and Decide, and the cancelling of all of an owner's members."""

from runwatch_server import lifecycle
from runwatch_server.common.selection import Key, Owner
from runwatch_server.kernel.idempotency import RequestId
from runwatch_server.kernel.records import members
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.store import Store
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write import ActionResult, Write, as_write
from runwatch_server.sql.session import Session

_CANCELLED_AT_ONCE = 200


class ApplyCommand(Write[ActionResult]):
    def __init__(
        self,
        key: Key,
        command: lifecycle.Cancel | lifecycle.Decide,
        request_id: RequestId | None = None,
    ) -> None:
        self.keys, self.request_id = (key,), request_id
        self._command = command

    def run(self, tx: Transaction) -> ActionResult:
        row = tx.get(self.keys[0], can_wait=True)
        if tx.idempotency.recall(self.request_id) is not None:
            return ActionResult(tx.view(row), changed=True)
        was_stopping = _stops_descendants(tx, row)
        changed = tx.apply(row, self._command, self._command.actor)
        # Cancelling a parent that has ended makes no event for it, but may stop work below it.
        if changed := changed or _stops_descendants(tx, row) != was_stopping:
            tx.idempotency.remember(self.request_id)
        tx.cancel_descendants()
        return ActionResult(tx.view(row), changed)


def _stops_descendants(tx: Transaction, row: Row) -> bool:
    tree = Owner.of_tree(row.seq, row.key.scope)
    return row.record.has_children and bool(tx.tallies.get(tree).cancel)


async def cancel_members(store: Store, owner: Owner, command: lifecycle.Cancel) -> None:
    """Cancels the members that exist now and all below them, in slices between other writes."""
    head = await store.look_up(Session.read_head)
    position: int | None = 0
    while position is not None:
        position = await store.write(cancel_slice(owner, position, head.revision, command))


@as_write(commands=_CANCELLED_AT_ONCE)
def cancel_slice(
    tx: Transaction, owner: Owner, after_seq: int, through_seq: int, command: lifecycle.Cancel
) -> int | None:
    """Cancels the next few members, and returns the seq to go on after, or None at the end."""
    seqs, reach = members.unfinished(
        tx.session, owner, after_seq, _CANCELLED_AT_ONCE, descendants_only=after_seq >= through_seq
    )
    for row in tx.rows(seqs, can_wait=True):
        # A member may get a child after the cancel has begun, and succeed before its own turn.
        above = (one.seq for one in row.record.ancestors if one.group_id == owner.id)
        if min([row.seq, *above]) <= through_seq:
            tx.apply(row, command, command.actor)
        after_seq = row.seq
    return after_seq if tx.full else reach
