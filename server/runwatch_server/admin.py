"""An operator's commands. They go to the database, so they work with or without a server."""

import contextlib
import secrets
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

from sqlalchemy import Connection

from runwatch_server import access, receipts
from runwatch_server.access import ALL, Permission
from runwatch_server.problems import SetupError
from runwatch_server.store import keys, log, opening, tokens
from runwatch_server.store.sqlite import Sqlite


def create_token(
    db: str,
    name: str,
    workspaces: Sequence[str],
    environments: Sequence[str],
    permissions: Sequence[str],
) -> str:
    access.require_id(name, "NAME")
    for flag, names in (("--workspace", workspaces), ("--environment", environments)):
        for scope_name in names:
            if scope_name != ALL:
                access.require_id(scope_name, flag)
    if unknown := sorted(set(permissions) - {ALL, *Permission}):
        raise SetupError(f"--allow {unknown[0]!r} is unknown; use {', '.join(Permission)}")
    everything = not permissions or ALL in permissions
    secret = f"rw_{secrets.token_urlsafe(32)}"
    with _transaction(db, create=True) as (connection, now):
        if name in _live_names(connection):
            raise SetupError(f"a token named {name} exists; revoke it or choose another name")
        token = tokens.Token(
            sha256=access.token_hash(secret),
            name=name,
            workspaces=list(workspaces or [access.DEFAULT_WORKSPACE]),
            environments=list(environments or [access.DEFAULT_ENVIRONMENT, ALL]),
            permissions=[p for p in Permission if everything or p in (*permissions, "read")],
            created_at=now,
        )
        tokens.add_token(connection, token)
    return secret


def list_tokens(db: str) -> list[tokens.Token]:
    with opening.connect(db, create=False) as database:
        opening.migrate(database)
        with database.for_operator() as connection:
            return tokens.read_tokens(connection)


def revoke_token(db: str, name: str) -> None:
    with _transaction(db) as (connection, now):
        if name not in _live_names(connection):
            raise SetupError(f"no live token is named {name!r}; see `runwatch token list`")
        tokens.revoke_token(connection, name, now)


def rotate_receipt_key(db: str) -> str:
    """Gives the new key's id."""
    key = receipts.new_key()
    with _transaction(db) as (connection, _):
        keys.add_key(connection, key)
    return receipts.key_id(key)


def back_up(db: str, target: Path) -> None:
    with opening.connect(db, create=False) as database:
        if not isinstance(database, Sqlite):
            raise SetupError("this command copies SQLite files; back PostgreSQL up with pg_dump")
        database.copy_to(target)


def mark_restored(db: str) -> str:
    """Gives the new log id."""
    log_id = uuid.uuid4().hex
    with _transaction(db) as (connection, _):
        log.replace_log_id(connection, log_id)
    return log_id


def _live_names(connection: Connection) -> set[str]:
    return {token.name for token in tokens.read_tokens(connection) if token.revoked_at is None}


@contextlib.contextmanager
def _transaction(db: str, *, create: bool = False) -> Iterator[tuple[Connection, int]]:
    with opening.connect(db, create=create) as database:
        opening.migrate(database)
        with database.for_operator() as connection:
            _, now = database.lock_counter(connection)
            yield connection, now
            database.commit(connection)
