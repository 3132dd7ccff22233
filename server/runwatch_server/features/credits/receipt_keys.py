"""The keys that sign receipts. They live in the database, so every replica has them."""

from sqlalchemy import func, select

from runwatch_server.kernel.tables import receipt_keys
from runwatch_server.sql.session import Session


def read_keys(session: Session) -> list[bytes]:
    """Oldest first; the last one signs."""
    query = select(receipt_keys.c.private_key).order_by(receipt_keys.c.number)
    return list(session.connection.scalars(query))


def add_key(session: Session, key: bytes) -> None:
    number = select(func.max(receipt_keys.c.number) + 1).scalar_subquery()
    session.connection.execute(receipt_keys.insert().values(number=number, private_key=key))


def delete_key(session: Session, key: bytes) -> None:
    session.connection.execute(receipt_keys.delete().where(receipt_keys.c.private_key == key))
