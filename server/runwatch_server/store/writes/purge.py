"""The steps of a purge. Each is bounded, and a purge that was cut short can be run again."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, literal_column, null, select, tuple_

from runwatch_server.common.selection import AccountKey
from runwatch_server.store.prepared import Prepared, among, having
from runwatch_server.store.tables import balances, entries, outbox, usage
from runwatch_server.store.transaction import Transaction
from runwatch_server.store.writer import Write
from runwatch_server.store.writes.webhooks import OUTBOX_STEP, forget_outbox

STEP = 200
_ENTRIES_AT_ONCE = 1000

_listed = usage.update().where(among(usage.c.seq, "seqs"))
_ERASE_TAGS = Prepared(_listed.values(tags=literal_column("'{}'")))
_RENAME_USAGE = Prepared(_listed.values(account=bindparam("pseudonym")))
_blank = entries.update().values(reason=literal_column("''"), seq=null())
_with_reasons = select(entries.c.balance_id, entries.c.number).where(among(entries.c.seq, "seqs"))
_REASONS_LEFT = Prepared(_with_reasons.limit(1))
_ERASE_REASONS = Prepared(
    _blank.where(tuple_(*entries.primary_key).in_(_with_reasons.limit(_ENTRIES_AT_ONCE)))
)
_ERASE_RANGE = Prepared(
    _blank.where(
        *having(entries, "balance_id"),
        entries.c.number > bindparam("after"),
        entries.c.number <= bindparam("through"),
        entries.c.reason != "",
    )
)
_IN_OUTBOX = Prepared(select(outbox.c.number).where(among(outbox.c.seq, "seqs")).limit(OUTBOX_STEP))
_RENAME_BALANCE = Prepared(
    balances.update()
    .where(*having(balances, "workspace", "environment"), balances.c.account == bindparam("old"))
    .values(account=bindparam("pseudonym"))
)


@dataclass
class Erasure:
    """The operations that are yet to be erased, and how far the first has come."""

    seqs: Sequence[int]
    # Its events from this revision on are tombstones, up to `newest`. 0 means that none is.
    position: int = 0
    newest: int = 0
    purged: int = 0


class EraseOperations(Write[Erasure]):
    """Erases some finished operations, or what those that retention has deleted left behind."""

    def __init__(self, erasure: Erasure) -> None:
        self._erasure = erasure
        self.begun = True

    @property
    def commands(self) -> int:
        return 5 * STEP

    def run(self, tx: Transaction) -> Erasure:
        todo = self._erasure
        seqs, position, newest, purged = (
            list(todo.seqs[:STEP]),
            todo.position,
            todo.newest,
            todo.purged,
        )
        tx.note_purge()
        tx.usage.flush()
        tx.balances.flush()
        tx.session.write(_ERASE_TAGS, seqs=seqs)
        tx.session.write(_ERASE_REASONS, seqs=seqs)
        tx.outbox.flush()
        numbers = [number for (number,) in tx.session.read(_IN_OUTBOX, seqs=seqs)]
        forget_outbox(tx, numbers)
        if len(numbers) == OUTBOX_STEP or tx.session.read(_REASONS_LEFT, seqs=seqs):
            return todo
        done = 0
        for seq in seqs:
            row = next(tx.rows([seq]), None)
            # A refund or a new link may have added an event since the last step.
            if row and row.record.operation.revision != newest:
                position, newest = 0, row.record.operation.revision
            following, size = tx.events.bury(seq, position)
            tx.count(size, 5)
            position = following or 0
            if following:
                break
            if row:
                tx.delete(row)
                purged += 1
            done += 1
            if tx.full:
                break
        return Erasure(todo.seqs[done:], position, newest, purged)


@dataclass
class EraseReasons(Write[int | None]):
    """Erases the reasons of some of an account's entries, and returns where to go on, if at all."""

    account: AccountKey
    after: int
    begun = True

    def run(self, tx: Transaction) -> int | None:
        balance, through = tx.balances.balance(self.account), self.after + _ENTRIES_AT_ONCE
        tx.balances.flush()
        tx.session.write(_ERASE_RANGE, balance_id=balance.id, after=self.after, through=through)
        return through if through < balance.entries else None


@dataclass
class RenameUsage(Write[None]):
    seqs: list[int]
    pseudonym: str
    begun = True

    def run(self, tx: Transaction) -> None:
        tx.session.write(_RENAME_USAGE, seqs=self.seqs, pseudonym=self.pseudonym)


@dataclass
class RenameBalance(Write[bool]):
    """Returns False, and keeps the name, if the account has been granted points meanwhile."""

    account: AccountKey
    pseudonym: str
    begun = True

    def run(self, tx: Transaction) -> bool:
        if tx.balances.balance(self.account).remaining:
            return False
        tx.balances.flush()
        workspace, environment, old = self.account
        scope = {"workspace": workspace, "environment": environment}
        tx.session.write(_RENAME_BALANCE, **scope, old=old, pseudonym=self.pseudonym)
        tx.balances.forget(self.account)
        return True
