"""Deletes a table's rows a bounded number at a time."""

from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Table, bindparam, func, select, tuple_

from runwatch_server.sql.prepared import Prepared
from runwatch_server.sql.session import Session


class BatchDeletion:
    """Deletes the first rows that meet a condition, in the order of an index that serves it."""

    def __init__(
        self, table: Table, condition: ColumnElement[bool], *order: ColumnElement[Any]
    ) -> None:
        key = table.primary_key.columns
        size = bindparam("size", type_=BigInteger)
        first = select(*key).where(condition).order_by(*order).limit(size)
        self._count = Prepared(select(func.count()).select_from(first.subquery()))
        self._delete = Prepared(table.delete().where(tuple_(*key).in_(first)))

    def run(self, session: Session, size: int, **parameters: Any) -> bool:
        """Returns whether there were any. If not, it has written nothing."""
        if found := session.ask(self._count, size=size, **parameters).scalar:
            session.write(self._delete, size=size, **parameters)
        return bool(found)
