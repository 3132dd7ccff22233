"""The price list: what generation tasks of each name are charged."""

from sqlalchemy import bindparam, select

from runwatch.v1.credit_service_pb2 import Price
from runwatch_server.common.selection import Scope
from runwatch_server.features.credits.tables import prices
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write import as_write
from runwatch_server.sql.prepared import Prepared, having
from runwatch_server.sql.session import Session

_DELETE = Prepared(prices.delete().where(*having(prices, *Scope._fields, "name")))
_PAGE = Prepared(
    select(prices.c.name, prices.c.points_per_image)
    .where(*having(prices, *Scope._fields), prices.c.name >= bindparam("first"))
    .order_by(prices.c.name)
    .limit(bindparam("size"))
)


@as_write()
def set_price(tx: Transaction, scope: Scope, price: Price) -> None:
    key = {**scope._asdict(), "name": price.name}
    tx.session.write(_DELETE, **key)
    if price.points_per_image:
        tx.session.insert(prices, key | {"points_per_image": price.points_per_image})


def read_page(session: Session, scope: Scope, first: str, size: int) -> list[Price]:
    rows = session.read(_PAGE, **scope._asdict(), first=first, size=size)
    return [Price(name=name, points_per_image=points) for name, points in rows]
