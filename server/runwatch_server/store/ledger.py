"""Credit balances, in millionths of a point."""

from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from runwatch._errors import InsufficientCredits
from runwatch.v1 import credit_service_pb2
from runwatch_server.money import read_points, write_points
from runwatch_server.selection import Scope
from runwatch_server.store.prepared import Prepared, insert_into
from runwatch_server.store.tables import balances

_IN_SCOPE = [balances.c[name] == bindparam(name) for name in Scope._fields]
_READ = Prepared(select(balances.c.granted, balances.c.net_charged).where(*_IN_SCOPE))
_INSERT = insert_into(balances)
_UPDATE = Prepared(
    balances.update()
    .where(*_IN_SCOPE)
    .values(granted=bindparam("granted"), net_charged=bindparam("net_charged"))
)


class Balance(NamedTuple):
    metered: bool = False
    granted: int = 0
    net_charged: int = 0

    @property
    def remaining(self) -> int:
        return self.granted - self.net_charged

    def to_message(self) -> credit_service_pb2.Balance:
        return credit_service_pb2.Balance(
            metered=self.metered,
            granted_points=write_points(self.granted),
            net_charged_points=write_points(self.net_charged),
            remaining_points=write_points(self.remaining),
        )


def read_balance(connection: Connection, scope: Scope) -> Balance:
    row = _READ.run(connection, **scope._asdict()).first()
    return Balance(True, *map(read_points, row)) if row else Balance()


class Ledger:
    """The balances that one transaction touches."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._stored: dict[Scope, Balance] = {}
        self._changed: dict[Scope, Balance] = {}

    def balance(self, scope: Scope) -> Balance:
        if scope not in self._stored:
            self._stored[scope] = read_balance(self._connection, scope)
        return self._changed.get(scope, self._stored[scope])

    def require(self, scope: Scope, points: int, field: str) -> None:
        if points and points > (remaining := self.balance(scope).remaining):
            facts = {"quote": write_points(points), "remaining": write_points(remaining)}
            raise InsufficientCredits(
                f"{field} makes a quote of {facts['quote']} points, and {facts['remaining']} "
                "remain; grant more or order less",
                field=field,
                metadata=facts,
            )

    def add(self, scope: Scope, *, granted: int = 0, charged: int = 0) -> None:
        before = self.balance(scope)
        self._changed[scope] = Balance(True, before.granted + granted, before.net_charged + charged)

    def flush(self) -> None:
        for scope, balance in self._changed.items():
            (_UPDATE if self._stored[scope].metered else _INSERT).run(
                self._connection,
                **scope._asdict(),
                granted=write_points(balance.granted),
                net_charged=write_points(balance.net_charged),
            )
