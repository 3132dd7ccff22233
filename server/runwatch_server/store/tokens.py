"""Access tokens. Only their hashes are stored."""

from typing import NamedTuple

from sqlalchemy import Connection, select

from runwatch_server.store.tables import tokens


class Token(NamedTuple):
    sha256: str
    name: str
    # The first of each is the default; "*" stands for all.
    workspaces: list[str]
    environments: list[str]
    permissions: list[str]
    created_at: int
    revoked_at: int | None = None


def read_tokens(connection: Connection) -> list[Token]:
    query = select(*tokens.c[Token._fields]).order_by(tokens.c.created_at)
    return [Token(*row) for row in connection.execute(query)]


def add_token(connection: Connection, token: Token) -> None:
    connection.execute(tokens.insert(), token._asdict())


def revoke_token(connection: Connection, name: str, now: int) -> None:
    live = tokens.update().where(tokens.c.name == name, tokens.c.revoked_at.is_(None))
    connection.execute(live.values(revoked_at=now))
