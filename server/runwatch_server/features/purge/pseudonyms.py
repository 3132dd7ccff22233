"""The last part of a purge: what only erased work was called gives way to pseudonyms."""

import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from sqlalchemy import bindparam, select

from runwatch.v1.credit_service_pb2 import Entry
from runwatch_server.common.selection import Owner, Scope, Selection
from runwatch_server.features.credits.balances import AccountKey, Credits, read_balance
from runwatch_server.features.credits.tables import balances, entries
from runwatch_server.features.limits.part import Limits
from runwatch_server.features.purge import orphans
from runwatch_server.features.purge.erased_labels import (
    BY_SEQS,
    ErasedLabels,
    Item,
    read_erased,
    read_items,
)
from runwatch_server.features.purge.labels import PSEUDONYM, Label, Labelled
from runwatch_server.features.purge.tables import erasures
from runwatch_server.features.usage.tables import usage, usage_items
from runwatch_server.kernel import signals
from runwatch_server.kernel.gates import Gate
from runwatch_server.kernel.signals import ANY_GROUP
from runwatch_server.kernel.store import Store
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write import as_write
from runwatch_server.sql.prepared import Prepared, among, having, update_by

T = TypeVar("T")

_COMMANDS = 200
_AT_ONCE = 1000
_RENAME_LABELS = update_by(usage, Labelled._fields[1:])
_RENAME_SPEND_KEY = update_by(usage_items, ["spend_key"])
_ENTRIES = Prepared(
    select(*entries.c["balance_id", "number", "seq", "data"])
    .where(among(entries.c.seq, "seqs"))
    .limit(_AT_ONCE)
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
        for some in _in_parts(groups):
            await store.write(_forget_groups(some, group_id))
        if not found.seqs:
            return
        for seqs in _in_parts(found.seqs):
            await store.write(_execute(_FINISH, **scope._asdict(), seqs=seqs))
        also = []


async def rename_account(store: Store, account: AccountKey, selection: Selection) -> str:
    """Returns the account's new name, or nothing if it keeps its own or nothing bears it."""
    balance = await store.look_up(read_balance, account)
    if balance.remaining:
        return ""
    # These are two commits, since the first may raise a signal that names the account.
    await store.write(_forget_limit(account))
    await store.write(as_write(deletes=True)(_forget_signals)())
    # The balance's id is random, and gives a purge that is run again the same name.
    pseudonym = f"{PSEUDONYM}{balance.id or secrets.randbits(63):016x}"
    named = bool(balance.entries)
    async for seqs in orphans.in_usage(store, selection, Scope(*account[:2])):
        for some in _in_parts(seqs):
            await store.write(_execute(_RENAME_ACCOUNT, seqs=some, pseudonym=pseudonym))
            named = True
    return pseudonym if named and await store.write(_rename_balance(account, pseudonym)) else ""


def _in_parts(items: list[T]) -> Iterator[list[T]]:
    return (items[first : first + _AT_ONCE] for first in range(0, len(items), _AT_ONCE))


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
    if len(renamed) == _AT_ONCE:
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
    _forget_signals(tx)


@as_write(deletes=True)
def _forget_limit(tx: Transaction, account: AccountKey) -> None:
    tx.part(Limits).accounts.set_limit(Gate.of_account(Scope(*account[:2]), account.account), None)


def _forget_signals(tx: Transaction) -> None:
    """They name groups and accounts. The one that follows them shows replicas what they missed."""
    signals.trim(tx.session, tx.counter.signal)
    tx.signals.add(ANY_GROUP)


@as_write(_COMMANDS, deletes=True)
def _execute(tx: Transaction, /, statement: Prepared, **parameters: object) -> None:
    tx.session.write(statement, **parameters)


@as_write(_COMMANDS, deletes=True)
def _rename_balance(tx: Transaction, account: AccountKey, pseudonym: str) -> bool:
    """Returns False, and keeps the name, if the account has been granted points meanwhile."""
    if tx.part(Credits).balance(account).remaining:
        return False
    scope = Scope(*account[:2])._asdict()
    tx.session.write(_RENAME_BALANCE, **scope, old=account.account, pseudonym=pseudonym)
    tx.part(Credits).forget(account)
    return True
