"""Reads records, each with its lease as the table of leases has it now."""

from typing import Any

from sqlalchemy import ColumnElement, Join, and_, bindparam, literal_column, select, tuple_

from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import Key
from runwatch_server.kernel.tables import leases, operations
from runwatch_server.lifecycle import claims
from runwatch_server.sql.prepared import Given, Prepared, among, by_dialect, small, unindexed
from runwatch_server.sql.session import Session

# A commit that changes these without the record must drop that row from the writer's cache.
LEASE = tuple(leases.c["heard_at", "expires_at", "unconfirmed"])
WITH_LEASES = (leases, leases.c.seq == operations.c.seq)
# The operation has ended, and is not winding down.
IS_OVER = and_(
    unindexed(operations.c.ended_revision).is_not(None), unindexed(operations.c.deadline).is_(None)
)

_SMALL_BYTES = 8192
_BY_SEQS = Prepared(
    select(operations.c.seq, small(operations.c.record, bindparam("largest")), *LEASE)
    .select_from(operations.outerjoin(*WITH_LEASES))
    .where(among(operations.c.seq, "seqs"))
)


def keyed(parameter: str) -> Join:
    """The operations that have one of a list of keys, which may be of many scopes."""
    given = Given(parameter)
    return given.table.join(operations, has_key(*map(given.text, range(3))))


def has_key(*key: ColumnElement[str]) -> ColumnElement[bool]:
    """The condition that an operation has this workspace, environment and id.

    PostgreSQL would search a whole scope that its statistics take for small, so it is given an
    order that only the index of ids has.
    """
    wanted, other = dict(zip(Key._fields, key, strict=True)), operations.alias()
    order = other.c["id", "workspace", "environment"]
    first = (
        select(other.c.seq)
        .where(tuple_(*order) >= tuple_(*(wanted[column.name] for column in order)))
        .order_by(*order)
        .limit(literal_column("1"))
        .correlate_except(other)
    )
    return by_dialect(
        and_(*(operations.c[name] == value for name, value in wanted.items())),
        and_(
            operations.c.seq == first.scalar_subquery(),
            *(unindexed(operations.c[name]) == value for name, value in wanted.items()),
        ),
    )


def parse_record(data: bytes, heard_at: int | None, expires_at: Any, unconfirmed: Any) -> Record:
    record = Record.FromString(data)
    if heard_at is not None:
        claim = record.claim
        if (claim.heard_at, claim.expires_at) != (heard_at, expires_at):
            claims.renew(record, heard_at)
            claims.expire_at(record, expires_at)
        claim.unconfirmed = bool(unconfirmed)
    return record


def read_records(
    session: Session, seqs: list[int], room: int, *, at_least_one: bool
) -> tuple[list[Record], int]:
    """Returns as many of the records as fit into `room` bytes, and the room that is left.

    They must exist, so call it in the snapshot that found their seqs.
    """
    found = {seq: rest for seq, *rest in session.read(_BY_SEQS, seqs=seqs, largest=_SMALL_BYTES)}
    records: list[Record] = []
    for seq in seqs:
        data, *lease = found[seq]
        if data is None:
            data = session.read(_BY_SEQS, seqs=[seq], largest=1 << 30)[0][1]
        room -= len(data)
        if room < 0 and (records or not at_least_one):
            break
        records.append(parse_record(data, *lease))
    return records, room
