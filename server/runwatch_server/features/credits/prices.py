"""The price list: what generation tasks of each name are charged."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import bindparam, select

from runwatch.v1.credit_service_pb2 import Price
from runwatch_server.common.selection import Scope
from runwatch_server.features.credits.tables import prices
from runwatch_server.sql.loader import Loader
from runwatch_server.sql.prepared import Prepared, having, joined_by_key
from runwatch_server.sql.session import Session

_READ = Prepared(select(prices).select_from(joined_by_key(prices, "keys")))
_DELETE = Prepared(prices.delete().where(*having(prices, *Scope._fields, "name")))
_PAGE = Prepared(
    select(prices.c.name, prices.c.points_per_image)
    .where(*having(prices, *Scope._fields), prices.c.name >= bindparam("first"))
    .order_by(prices.c.name)
    .limit(bindparam("size"))
)


class PriceKey(NamedTuple):
    workspace: str
    environment: str
    name: str


class PriceList:
    """Prices within one transaction. None is kept beyond it, since any replica may change them."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._prices: Loader[PriceKey, str] = Loader(
            lambda keys: session.load(_READ, keys=keys), lambda *row: (PriceKey(*row[:3]), row[3])
        )

    def expect(self, keys: Iterable[PriceKey]) -> None:
        self._prices.expect(keys)

    def get(self, key: PriceKey) -> str | None:
        return self._prices.get(key)

    def set(self, key: PriceKey, points: str | None) -> None:
        if self.get(key) is not None:
            self._session.write(_DELETE, **key._asdict())
        if points is not None:
            self._session.insert(prices, key._asdict() | {"points_per_image": points})
        self._prices.put(key, points)


def read_page(session: Session, scope: Scope, first: str, size: int) -> list[Price]:
    rows = session.read(_PAGE, **scope._asdict(), first=first, size=size)
    return [Price(name=name, points_per_image=points) for name, points in rows]
