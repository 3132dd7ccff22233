"""The steps of a purge that put pseudonyms into usage and the ledger."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from sqlalchemy import bindparam, select

from runwatch.v1.credit_service_pb2 import Entry
from runwatch_server.common.selection import Owner, Scope
from runwatch_server.features.credits.balances import AccountKey, Credits
from runwatch_server.features.credits.tables import balances, entries
from runwatch_server.features.purge.erased_labels import BY_SEQS, Item
from runwatch_server.features.purge.labels import Label, Labelled
from runwatch_server.features.purge.tables import erasures
from runwatch_server.features.usage.tables import usage, usage_items
from runwatch_server.kernel import signals
from runwatch_server.kernel.signals import ANY_GROUP
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write_queue import Write
from runwatch_server.sql.prepared import Prepared, among, having, update_by

T = TypeVar("T")

_ENTRIES_AT_ONCE = 1000

_RENAME_LABELS = update_by(usage, Labelled._fields[1:])
_RENAME_SPEND_KEY = update_by(usage_items, ["spend_key"])
_ENTRIES = Prepared(
    select(*entries.c["balance_id", "number", "seq", "data"])
    .where(among(entries.c.seq, "seqs"))
    .limit(_ENTRIES_AT_ONCE)
)
_RENAME_ENTRY = update_by(entries, ["seq", "data"])
_FINISH = Prepared(
    erasures.delete().where(*having(erasures, *Scope._fields), among(erasures.c.seq, "seqs"))
)
_RENAME_ACCOUNT = Prepared(
    usage.update().where(among(usage.c.seq, "seqs")).values(account=bindparam("pseudonym"))
)
_RENAME_BALANCE = Prepared(
    balances.update()
    .where(*having(balances, "workspace", "environment"), balances.c.account == bindparam("old"))
    .values(account=bindparam("pseudonym"))
)


class _Renaming(Write[T], Generic[T]):
    deletes = True

    commands = 200


@dataclass
class RenameLabels(_Renaming[bool]):
    """Returns False, and has renamed only entries, if it must be run again."""

    seqs: list[int]
    pseudonyms: Mapping[Label, str]

    def run(self, tx: Transaction) -> bool:
        session = tx.session
        # Another purge may have renamed other labels of these rows since they were found.
        old = list(map(Labelled.of_row, session.read(BY_SEQS, seqs=self.seqs)))
        new = [row.renamed(self.pseudonyms) for row in old]
        ids = {one.seq: one.id for one, was in zip(new, old, strict=True) if one.id != was.id}
        renamed = []
        for balance_id, number, seq, data in session.read(_ENTRIES, seqs=list(ids)):
            entry = Entry.FromString(data)
            entry.operation_id = ids[seq]
            place = {"balance_id": balance_id, "number": number}
            renamed.append(place | {"seq": None, "data": entry.SerializeToString()})
        session.write_many(_RENAME_ENTRY, renamed)
        if len(renamed) == _ENTRIES_AT_ONCE:
            return False
        rows = [row._asdict() | {"tags": json.dumps(row.tags)} for row in new]
        session.write_many(_RENAME_LABELS, rows)
        return True


@dataclass
class RenameSpendKeys(_Renaming[None]):
    items: Sequence[Item]

    def run(self, tx: Transaction) -> None:
        rows = [{"seq": seq, "number": number, "spend_key": key} for seq, number, key in self.items]
        tx.session.write_many(_RENAME_SPEND_KEY, rows)


@dataclass
class ForgetGroups(_Renaming[None]):
    """Forgets those of the groups that have neither members nor limits."""

    groups: Sequence[Owner]
    # The id of the group that the purge has named, if any.
    named: str

    def run(self, tx: Transaction) -> None:
        tx.tallies.expect(self.groups)
        for key in self.groups:
            if tx.tallies.get(key).may_be_forgotten(named=key.id == self.named):
                tx.tallies.forget(key)
        # Stored signals name groups. The one that follows them shows replicas what they missed.
        signals.trim(tx.session, tx.counter.signal)
        tx.signals.add(ANY_GROUP)


@dataclass
class FinishErasures(_Renaming[None]):
    scope: Scope
    seqs: list[int]

    def run(self, tx: Transaction) -> None:
        tx.session.write(_FINISH, **self.scope._asdict(), seqs=self.seqs)


@dataclass
class RenameAccount(_Renaming[None]):
    seqs: list[int]
    pseudonym: str

    def run(self, tx: Transaction) -> None:
        tx.session.write(_RENAME_ACCOUNT, seqs=self.seqs, pseudonym=self.pseudonym)


@dataclass
class RenameBalance(_Renaming[bool]):
    """Returns False, and keeps the name, if the account has been granted points meanwhile."""

    account: AccountKey
    pseudonym: str

    def run(self, tx: Transaction) -> bool:
        if tx.part(Credits).balance(self.account).remaining:
            return False
        workspace, environment, old = self.account
        scope = {"workspace": workspace, "environment": environment}
        tx.session.write(_RENAME_BALANCE, **scope, old=old, pseudonym=self.pseudonym)
        tx.part(Credits).forget(self.account)
        return True
