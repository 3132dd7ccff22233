"""Derives, from the records of a database in format 0001, what later formats keep beside them.

It runs once, after the last migration and in the same transaction, with today's code.
"""

from sqlalchemy import bindparam, func, select

from runwatch.shared import money
from runwatch_server.common import bounds
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import Key, Owner
from runwatch_server.common.times import HOUR, micros
from runwatch_server.features.limits.part import Limits
from runwatch_server.features.usage.part import Usage
from runwatch_server.kernel.queue.entries import Queue
from runwatch_server.kernel.records.leases import Leases
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.records.tallies import Tallies
from runwatch_server.kernel.tables import events, operations
from runwatch_server.lifecycle import cost
from runwatch_server.sql.prepared import Prepared, update_by
from runwatch_server.sql.session import Session

_PAGE_BYTES = 32 * bounds.MIB
# Format 0001 counts billionths of a dollar.
_BILLIONTH = 10 ** (money.DOLLAR_PLACES - 9)

_seq = operations.c.seq
_following = select(_seq).where(_seq > bindparam("after")).order_by(_seq).limit(2000)
_SIZES = Prepared(_following.add_columns(func.length(operations.c.record)))
_RECORDS = Prepared(
    _following.add_columns(*operations.c[Key._fields], operations.c.record).where(
        _seq <= bindparam("through")
    )
)
_UPDATE = update_by(operations, ["deadline", "spec_digest", "record"])
_EXPIRED = Prepared(
    select(events.c.workspace, events.c.environment, func.max(events.c.revision))
    .where(~select(_seq).where(_seq == events.c.seq).exists())
    .group_by(events.c.workspace, events.c.environment)
)


def backfill(session: Session) -> None:
    position = 0
    while rows := _next_page(session, position):
        leases, tallies = Leases(session), Tallies(session, set())
        usage = Usage(session)
        # At the time 0 every delay is still ahead. The first timer releases those that are over.
        queue = Queue(session, Limits(session, tallies), set(), 0)
        tallies.expect(owner for row in rows for owner in row.owners)
        for row in rows:
            operation = row.record.operation
            leases.move(row.seq, None, row.record)
            queue.move(row, None, operation.revision)
            tallies.move(row, None, 0)
            # When it was spent was not recorded, so it counts at the ending or the last change.
            at = micros(operation.ended_at if operation.done else operation.updated_at)
            usage.move(row, None, list(operation.spend_usd), at)
        digests = ({"spec_digest": row.record.spec_digest} | row.columns() for row in rows)
        session.write_many(_UPDATE, list(digests))
        session.flush()
        position = rows[-1].seq
    tallies = Tallies(session, set())
    for *scope, revision in session.read(_EXPIRED):
        tallies.get(key := Owner("", *scope)).expired_through = revision
        tallies.save(key)
    session.flush()
    session.sync()


def _next_page(session: Session, after: int) -> list[Row]:
    through, room = after, _PAGE_BYTES
    for seq, size in session.read(_SIZES, after=after):
        if room > 0:
            through, room = seq, room - size
    rows = []
    for seq, *key, data in session.read(_RECORDS, after=after, through=through):
        record = Record.FromString(data)
        if record.spend or record.earlier_cost:
            _convert_spend(record)
        rows.append(row := Row(seq, Key(*key), record, None, len(data)))
        row.replace(record)
    return rows


def _convert_spend(record: Record) -> None:
    """The keys of earlier attempts' spend were not kept, so that goes under the empty key."""
    operation, carried = record.operation, int(record.earlier_cost or 0) * _BILLIONTH
    spend = {key: billionths * _BILLIONTH for key, billionths in record.spend.items()}
    record.attempt_spend.update({key: money.write_dollars(total) for key, total in spend.items()})
    record.carried_cost = str(carried)
    earlier = [machine for machine in operation.job.machines if machine.attempt < operation.attempt]
    if earlier_spend := (carried - sum(cost.of_machine(machine, 0) for machine in earlier)) // HOUR:
        spend[""] = spend.get("", 0) + earlier_spend
    operation.spend_usd.update({key: money.write_dollars(total) for key, total in spend.items()})
    record.ClearField("spend")
    record.ClearField("earlier_cost")
