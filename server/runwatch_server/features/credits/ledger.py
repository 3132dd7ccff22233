"""Pages of entries and of balances."""

from sqlalchemy import bindparam, select

from runwatch.v1.credit_service_pb2 import Entry
from runwatch_server.common import bounds
from runwatch_server.common.selection import Scope
from runwatch_server.features.credits.balances import AccountKey, Balance, read_balance
from runwatch_server.features.credits.tables import balances, entries
from runwatch_server.sql.prepared import Prepared, having
from runwatch_server.sql.session import Session

_ENTRIES = Prepared(
    select(*entries.c["number", "reason", "on_behalf_of", "data"])
    .where(*having(entries, "balance_id"), entries.c.number < bindparam("before"))
    .order_by(entries.c.number.desc())
    .limit(bindparam("size"))
)
_BALANCES = Prepared(
    select(balances)
    .where(*having(balances, *Scope._fields), balances.c.account >= bindparam("first"))
    .order_by(balances.c.account)
    .limit(bindparam("size"))
)


def read_entries(
    session: Session, key: AccountKey, before: int, size: int
) -> tuple[list[Entry], int]:
    """Returns a page, the newest first, and the number to go on before, which is 0 at the end."""
    balance = read_balance(session, key)
    rows = session.read(_ENTRIES, balance_id=balance.id, before=before or 2**62, size=size)
    page, room, last = [], bounds.PAGE_BYTES, 1
    for number, reason, on_behalf_of, data in rows:
        if room > 0:
            page.append(entry := Entry.FromString(data))
            entry.reason, entry.on_behalf_of, last = reason, on_behalf_of, number
            room -= entry.ByteSize()
    return page, last if last > 1 else 0


def read_balances(
    session: Session, scope: Scope, first: str, size: int
) -> tuple[list[Balance], str | None]:
    """Returns a page from the account `first` on, and the account that follows it, if any."""
    found = session.read(_BALANCES, **scope._asdict(), first=first, size=size + 1)
    page = list(map(Balance.of_row, found))
    return page[:size], page[size].account if len(page) > size else None
