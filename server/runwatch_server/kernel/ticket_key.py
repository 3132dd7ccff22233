"""The key that encrypts tickets. It lives in the database, so every replica has it."""

import secrets

from sqlalchemy import select

from runwatch_server.kernel.tables import ticket_key
from runwatch_server.sql.session import Session


def read_key(session: Session) -> bytes:
    key: bytes = session.connection.scalars(select(ticket_key.c.secret)).one()
    return key


def replace_key(session: Session) -> None:
    session.connection.execute(ticket_key.update().values(secret=secrets.token_bytes(32)))
