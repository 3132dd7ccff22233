"""The keys that sign receipts. They live in the database, so every replica has them."""

from sqlalchemy import Connection, func, select

from runwatch_server.store.tables import receipt_keys


def read_keys(connection: Connection) -> list[bytes]:
    """Oldest first; the last one signs."""
    query = select(receipt_keys.c.private_key).order_by(receipt_keys.c.number)
    return list(connection.scalars(query))


def add_key(connection: Connection, key: bytes) -> None:
    number = select(func.max(receipt_keys.c.number) + 1).scalar_subquery()
    connection.execute(receipt_keys.insert().values(number=number, private_key=key))
