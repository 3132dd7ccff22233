"""The last part of a purge: what only erased work was called gives way to pseudonyms."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from sqlalchemy import bindparam, select

from runwatch.v1.credit_service_pb2 import Entry
from runwatch_server.common.selection import Owner, Scope
from runwatch_server.features.credits.balances import AccountKey, Credits
from runwatch_server.features.credits.tables import balances, entries
from runwatch_server.features.purge.erased_labels import (
    BY_SEQS,
    ErasedLabels,
    Item,
    read_erased,
    read_items,
)
from runwatch_server.features.purge.labels import Label, Labelled
from runwatch_server.features.purge.tables import erasures
from runwatch_server.features.usage.tables import usage, usage_items
from runwatch_server.kernel import signals
from runwatch_server.kernel.signals import ANY_GROUP
from runwatch_server.kernel.store import Store
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write import as_write
from runwatch_server.sql.prepared import Prepared, among, having, update_by

T = TypeVar("T")

_COMMANDS = 200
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
    .where(*having(balances, *Scope._fields), balances.c.account == bindparam("old"))
    .values(account=bindparam("pseudonym"))
)


async def rename_labels(store: Store, scope: Scope, group_id: str) -> None:
    """Deals with all that has been erased in a scope, by purges that were cut short too.

    `group_id` is of a group that the purge has named alone, of whose members nothing may be left.
    """
    also = [Label("group_id", group_id)] if group_id else []
    while True:
        await store.read_in_slices(found := ErasedLabels(scope, also))
        if pseudonyms := {label: label.new_pseudonym() for label in found.unused}:
            await _rename_rows(store, scope, pseudonyms)
        groups = [Owner(one.value, *scope) for one in found.unused if one.kind == "group_id"]
        for some in in_parts(groups):
            await store.write(_forget_groups(some, group_id))
        if not found.seqs:
            return
        for seqs in in_parts(found.seqs):
            await store.write(_finish_erasures(scope, seqs))
        also = []


def in_parts(items: list[T], size: int = 1000) -> Iterator[list[T]]:
    return (items[first : first + size] for first in range(0, len(items), size))


async def _rename_rows(store: Store, scope: Scope, pseudonyms: Mapping[Label, str]) -> None:
    spend_keys = {one.value: name for one, name in pseudonyms.items() if one.kind == "spend_key"}
    last = 0
    while rows := await store.read(read_erased, scope, last):
        if changed := [row.seq for row in rows if row.renamed(pseudonyms) != row]:
            while not await store.write(_replace_labels(changed, pseudonyms)):
                pass
        after: Item | None = (0, 0, "")
        while spend_keys and after:
            items, after = await store.read(read_items, [row.seq for row in rows], after)
            if new := [(seq, n, spend_keys[key]) for seq, n, key in items if key in spend_keys]:
                await store.write(_replace_spend_keys(new))
        last = rows[-1].seq


@as_write(_COMMANDS, deletes=True)
def _replace_labels(tx: Transaction, seqs: list[int], pseudonyms: Mapping[Label, str]) -> bool:
    """Returns False, and has renamed only entries, if it must be run again."""
    session = tx.session
    # Another purge may have renamed other labels of these rows since they were found.
    old = list(map(Labelled.of_row, session.read(BY_SEQS, seqs=seqs)))
    new = [row.renamed(pseudonyms) for row in old]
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


@as_write(_COMMANDS, deletes=True)
def _replace_spend_keys(tx: Transaction, items: Sequence[Item]) -> None:
    rows = [{"seq": seq, "number": number, "spend_key": key} for seq, number, key in items]
    tx.session.write_many(_RENAME_SPEND_KEY, rows)


@as_write(_COMMANDS, deletes=True)
def _forget_groups(tx: Transaction, groups: Sequence[Owner], named: str) -> None:
    """Forgets those of the groups that have neither members nor limits.

    `named` is the id of the group that the purge has named, if any.
    """
    tx.tallies.expect(groups)
    for key in groups:
        if tx.tallies.get(key).may_be_forgotten(named=key.id == named):
            tx.tallies.forget(key)
    # Stored signals name groups. The one that follows them shows replicas what they missed.
    signals.trim(tx.session, tx.counter.signal)
    tx.signals.add(ANY_GROUP)


@as_write(_COMMANDS, deletes=True)
def _finish_erasures(tx: Transaction, scope: Scope, seqs: list[int]) -> None:
    tx.session.write(_FINISH, **scope._asdict(), seqs=seqs)


@as_write(_COMMANDS, deletes=True)
def rename_account(tx: Transaction, seqs: list[int], pseudonym: str) -> None:
    tx.session.write(_RENAME_ACCOUNT, seqs=seqs, pseudonym=pseudonym)


@as_write(_COMMANDS, deletes=True)
def rename_balance(tx: Transaction, account: AccountKey, pseudonym: str) -> bool:
    """Returns False, and keeps the name, if the account has been granted points meanwhile."""
    if tx.part(Credits).balance(account).remaining:
        return False
    scope = Scope(*account[:2])._asdict()
    tx.session.write(_RENAME_BALANCE, **scope, old=account.account, pseudonym=pseudonym)
    tx.part(Credits).forget(account)
    return True
