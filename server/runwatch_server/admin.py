"""An operator's commands. They go to the database, so they work with or without a server."""

import contextlib
import secrets
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from runwatch.shared.errors import SetupError
from runwatch_server.common import access
from runwatch_server.common.access import ALL, Permission
from runwatch_server.common.times import SECOND
from runwatch_server.drivers import connect, sqlite_backups
from runwatch_server.drivers.sqlite import Sqlite
from runwatch_server.features.credits import receipts
from runwatch_server.kernel import tokens
from runwatch_server.sql.database import Database
from runwatch_server.sql.schema import counter
from runwatch_server.sql.session import Session


class NameTaken(SetupError):
    """A live token has this name."""


def create_token(
    db: str,
    name: str,
    workspaces: Sequence[str],
    environments: Sequence[str],
    permissions: Sequence[str],
    *,
    seconds: float | None = None,
    on_new_database: Callable[[str], None] = lambda label: None,
    before_serving: bool = False,
) -> str:
    """Makes a token that works for so many seconds, or for good, and returns its secret.

    `before_serving` says that a server of this release is about to start, which will migrate the
    database whatever else uses it.
    """
    access.require_id(name, "NAME")
    for flag, names in (("--workspace", workspaces), ("--environment", environments)):
        for scope_name in names:
            if scope_name != ALL:
                access.require_id(scope_name, flag)
    if unknown := sorted(set(permissions) - {ALL, *Permission}):
        raise SetupError(f"--allow {unknown[0]!r} is unknown; use {', '.join(Permission)}")
    granted = {Permission.READ, *permissions}
    if not permissions or ALL in permissions:
        granted |= set(Permission) - {Permission.ADMIN}
    with connect.connect(db, create=True) as database:
        is_new = _version(database) is None
        (connect.migrate if before_serving else _migrate)(database)
        if is_new:
            on_new_database(database.label)
    secret = _new_secret()
    with _transaction(db) as (session, now):
        if name in _live_tokens(session, now):
            raise NameTaken(f"a token named {name} exists; revoke it or choose another name")
        token = tokens.Token(
            sha256=access.token_hash(secret),
            name=name,
            workspaces=list(workspaces or [access.DEFAULT_WORKSPACE]),
            environments=list(environments or [access.DEFAULT_ENVIRONMENT, ALL]),
            permissions=[permission for permission in Permission if permission in granted],
            created_at=now,
            expires_at=None if seconds is None else now + round(seconds * SECOND),
        )
        tokens.add_token(session, token)
    return secret


def rotate_token(db: str, name: str, overlap: float) -> str:
    """Returns a new secret for a token. Its earlier ones work for `overlap` seconds more.

    The name stays, so a write that is repeated with the new secret is known as a repeat.
    """
    secret = _new_secret()
    with _transaction(db) as (session, now):
        old = _live_token(session, name, now)
        expires_at = old.expires_at and now + old.expires_at - old.created_at
        tokens.expire_token(session, name, now + round(overlap * SECOND))
        renewed = old._replace(created_at=now, expires_at=expires_at)
        tokens.add_token(session, renewed._replace(sha256=access.token_hash(secret)))
    return secret


def list_tokens(db: str) -> list[tokens.Token]:
    with _session(db) as session:
        return tokens.read_tokens(session)


def revoke_token(db: str, name: str) -> None:
    with _transaction(db) as (session, now):
        _live_token(session, name, now)
        tokens.revoke_token(session, name, now)


def rotate_receipt_key(db: str) -> str:
    """Adds a key that signs receipts from now on, and returns its id."""
    key = receipts.new_key()
    with _transaction(db) as (session, _):
        receipts.add_key(session, key)
    return receipts.key_id(key)


def list_receipt_keys(db: str) -> list[str]:
    """Returns the keys' ids, the oldest first. The last one signs."""
    with _session(db) as session:
        return [receipts.key_id(key) for key in receipts.read_keys(session)]


def revoke_receipt_key(db: str, kid: str) -> str | None:
    """Deletes a key. If it was the one that signs, returns the id of a new one that does."""
    with _transaction(db) as (session, _):
        keys = {receipts.key_id(key): key for key in receipts.read_keys(session)}
        if kid not in keys:
            raise SetupError(f"no receipt key has the id {kid!r}; see `runwatch receipts list`")
        # An older key was rotated away for a reason, so it must not come to sign again.
        successor = receipts.new_key() if kid == list(keys)[-1] else None
        if successor:
            receipts.add_key(session, successor)
        receipts.delete_key(session, keys[kid])
    return receipts.key_id(successor) if successor else None


def rotate_ticket_key(db: str) -> None:
    """Ends every ticket."""
    with _transaction(db) as (session, _):
        tokens.replace_ticket_key(session)


def back_up(db: str, target: Path) -> None:
    with connect.connect(db, create=False) as database:
        if not isinstance(database, Sqlite):
            raise SetupError("this command copies SQLite files; back PostgreSQL up with pg_dump")
        sqlite_backups.back_up(database, target)


def restore(db: str, backup: Path) -> Path:
    """Returns the folder to which the replaced files have gone."""
    if connect.is_postgres(db):
        raise SetupError("this command restores SQLite files; restore PostgreSQL with pg_restore")
    if not backup.is_file():
        raise SetupError(f"there is no backup at {backup}")
    with connect.connect(db, create=True) as database:
        assert isinstance(database, Sqlite)
        return sqlite_backups.restore(database, backup)


def copy_database(source: str, target: str, on_progress: Callable[[int, int], None]) -> int:
    """Copies a SQLite file into an empty PostgreSQL database, and returns the number of rows."""
    from_postgres, to_postgres = map(connect.is_postgres, (source, target))
    if from_postgres or not to_postgres:
        swapped = from_postgres and not to_postgres
        raise SetupError(
            f"{'the arguments are swapped: ' if swapped else ''}SOURCE must be a SQLite file, and "
            "TARGET a URL like postgresql://user@host/database"
        )
    with (
        _argument("SOURCE", source, create=False) as old,
        _argument("TARGET", target, create=True) as new,
    ):
        # It needs PostgreSQL's driver, which is an extra.
        from runwatch_server.drivers.transfer import transfer

        return transfer(old, new, on_progress)


def mark_restored(db: str) -> str:
    """Gives the log a new id, and has the next write treat the database as restored."""
    log_id = uuid.uuid4().hex
    with _transaction(db) as (session, _):
        session.connection.execute(counter.update().values(log_id=log_id, origin=-1))
    return log_id


def _new_secret() -> str:
    return access.TOKEN_PREFIX + secrets.token_urlsafe(32)


def _live_tokens(session: Session, now: int) -> dict[str, tokens.Token]:
    """By name, and of a name that has been rotated the newest."""
    return {token.name: token for token in tokens.read_tokens(session) if token.live_at(now)}


def _live_token(session: Session, name: str, now: int) -> tokens.Token:
    if token := _live_tokens(session, now).get(name):
        return token
    raise SetupError(f"no live token is named {name!r}; see `runwatch token list`")


@contextlib.contextmanager
def _argument(name: str, db: str, *, create: bool) -> Iterator[Database]:
    """Connects to a database that a command takes as an argument, and not as --db."""
    with contextlib.ExitStack() as stack:
        try:
            database = stack.enter_context(connect.connect(db, create=create))
        except SetupError as error:
            raise SetupError(str(error).replace("--db", name)) from None
        yield database


def _version(database: Database) -> str | None:
    with database.for_operator() as connection:
        return connect.read_version(connection)


def _migrate(database: Database) -> None:
    """A migration puts older servers out of service, which a mere command must not do."""
    if _version(database) in connect.EARLIER_FORMATS and database.has_pulse():
        raise SetupError(
            f"a server of an earlier release is using {database.label}, and this command would "
            "migrate it; use that release's command, or upgrade the server first"
        )
    connect.migrate(database)


@contextlib.contextmanager
def _session(db: str) -> Iterator[Session]:
    with connect.connect(db, create=False) as database:
        _migrate(database)
        with database.for_operator() as connection:
            yield database.session(connection)


@contextlib.contextmanager
def _transaction(db: str) -> Iterator[tuple[Session, int]]:
    with _session(db) as session:
        yield session, session.lock_counter().wall_clock
        session.commit()
