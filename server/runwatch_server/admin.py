"""An operator's commands. They go to the database, so they work with or without a server."""

import contextlib
import secrets
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from runwatch._errors import SetupError
from runwatch_server.common import access, receipts
from runwatch_server.common.access import ALL, Permission
from runwatch_server.common.selection import Selection
from runwatch_server.common.times import SECOND
from runwatch_server.store import connect, receipt_keys, tokens
from runwatch_server.store.database import Database
from runwatch_server.store.reads.search import AnyUnfinished
from runwatch_server.store.session import Session
from runwatch_server.store.sqlite import Sqlite
from runwatch_server.store.tables import counter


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
) -> str:
    """Makes a token that works for so many seconds, or for good, and returns its secret."""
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
    secret = f"rw_{secrets.token_urlsafe(32)}"
    with _transaction(db, create=True) as (session, now):
        if name in _live_names(session, now):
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


def list_tokens(db: str) -> list[tokens.Token]:
    with connect.connect(db, create=False) as database:
        connect.migrate(database)
        with database.for_operator() as connection:
            return tokens.read_tokens(database.session(connection))


def revoke_token(db: str, name: str) -> None:
    with _transaction(db) as (session, now):
        if name not in _live_names(session, now):
            raise SetupError(f"no live token is named {name!r}; see `runwatch token list`")
        tokens.revoke_token(session, name, now)


def rotate_receipt_key(db: str) -> str:
    """Adds a key that signs receipts from now on, and returns its id."""
    key = receipts.new_key()
    with _transaction(db) as (session, _):
        receipt_keys.add_key(session, key)
    return receipts.key_id(key)


def back_up(db: str, target: Path) -> None:
    with connect.connect(db, create=False) as database:
        if not isinstance(database, Sqlite):
            raise SetupError("this command copies SQLite files; back PostgreSQL up with pg_dump")
        database.copy_to(target)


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
        from runwatch_server.store.transfer import transfer

        return transfer(old, new, on_progress)


def mark_restored(db: str) -> str:
    """Gives the log a new id, and returns it."""
    log_id = uuid.uuid4().hex
    with _transaction(db) as (session, _):
        session.connection.execute(counter.update().values(log_id=log_id))
    return log_id


def sync_clock(db: str) -> float:
    """Sets stored time to the wall clock, and returns by how many seconds it was ahead."""
    with connect.connect(db, create=False) as database, database.reserve():
        connect.migrate(database)
        if database.shared and database.has_pulse():
            raise SetupError(f"{database.label} is in use by a server; stop every server first")
        with database.for_operator() as connection:
            session = database.session(connection)
            reading = session.lock_counter()
            skew = max(reading.stored.clock_offset, reading.stored.alive_at - reading.wall_clock)
            skew = skew if skew > 0 else reading.stored.clock_offset
            unfinished = AnyUnfinished(Selection())
            unfinished.step(session)
            if skew and unfinished.found:
                raise SetupError(
                    "some operations are unfinished, and a jump in time would bill, expire or "
                    "freeze them; let them end or cancel them first"
                )
            alive_at = min(reading.stored.alive_at, reading.wall_clock)
            past = dict.fromkeys(("outage_ended_at", "stall_began_at", "stall_ended_at"), 0)
            change = counter.update().values(clock_offset=0, alive_at=alive_at, **past)
            session.connection.execute(change)
            session.commit()
    return skew / SECOND


def _live_names(session: Session, now: int) -> set[str]:
    return {token.name for token in tokens.read_tokens(session) if token.live_at(now)}


@contextlib.contextmanager
def _argument(name: str, db: str, *, create: bool) -> Iterator[Database]:
    """Connects to a database that a command takes as an argument, and not as --db."""
    with contextlib.ExitStack() as stack:
        try:
            database = stack.enter_context(connect.connect(db, create=create))
        except SetupError as error:
            raise SetupError(str(error).replace("--db", name)) from None
        yield database


@contextlib.contextmanager
def _transaction(db: str, *, create: bool = False) -> Iterator[tuple[Session, int]]:
    with connect.connect(db, create=create) as database:
        connect.migrate(database)
        with database.for_operator() as connection:
            session = database.session(connection)
            yield session, session.lock_counter().wall_clock
            session.commit()
