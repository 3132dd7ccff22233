"""Access tokens, of which only hashes are stored, and the key that encrypts tickets."""

import secrets
from typing import NamedTuple

from sqlalchemy import or_, select

from runwatch_server.kernel.tables import ticket_key, tokens
from runwatch_server.sql.session import Session


class Token(NamedTuple):
    sha256: str
    name: str
    # The first of each is the default; "*" stands for all.
    workspaces: list[str]
    environments: list[str]
    permissions: list[str]
    created_at: int
    revoked_at: int | None = None
    expires_at: int | None = None

    def live_at(self, wall_clock: int) -> bool:
        return self.revoked_at is None and (self.expires_at is None or wall_clock < self.expires_at)


def read_tokens(session: Session) -> list[Token]:
    query = select(*tokens.c[Token._fields]).order_by(tokens.c.created_at)
    return [Token(*row) for row in session.connection.execute(query)]


def add_token(session: Session, token: Token) -> None:
    session.connection.execute(tokens.insert(), token._asdict())


def expire_token(session: Session, name: str, at: int) -> None:
    later = or_(tokens.c.expires_at.is_(None), tokens.c.expires_at > at)
    live = tokens.update().where(tokens.c.name == name, tokens.c.revoked_at.is_(None), later)
    session.connection.execute(live.values(expires_at=at))


def revoke_token(session: Session, name: str, now: int) -> None:
    live = tokens.update().where(tokens.c.name == name, tokens.c.revoked_at.is_(None))
    session.connection.execute(live.values(revoked_at=now))


def read_ticket_key(session: Session) -> bytes:
    key: bytes = session.connection.scalars(select(ticket_key.c.secret)).one()
    return key


def replace_ticket_key(session: Session) -> None:
    session.connection.execute(ticket_key.update().values(secret=secrets.token_bytes(32)))
