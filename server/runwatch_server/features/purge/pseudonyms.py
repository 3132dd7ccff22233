"""The last part of a purge: what only erased work was called gives way to pseudonyms."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from runwatch_server.common.selection import Owner, Scope
from runwatch_server.features.purge import renaming as writes
from runwatch_server.features.purge.erased_labels import ErasedLabels, Item, read_erased, read_items
from runwatch_server.features.purge.labels import Label
from runwatch_server.kernel.store import Store

T = TypeVar("T")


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
            await store.write(writes.ForgetGroups(some, group_id))
        if not found.seqs:
            return
        for seqs in in_parts(found.seqs):
            await store.write(writes.FinishErasures(scope, seqs))
        also = []


def in_parts(items: list[T], size: int = 1000) -> Iterator[list[T]]:
    return (items[first : first + size] for first in range(0, len(items), size))


async def _rename_rows(store: Store, scope: Scope, pseudonyms: Mapping[Label, str]) -> None:
    spend_keys = {one.value: name for one, name in pseudonyms.items() if one.kind == "spend_key"}
    last = 0
    while rows := await store.read(read_erased, scope, last):
        if changed := [row.seq for row in rows if row.renamed(pseudonyms) != row]:
            while not await store.write(writes.RenameLabels(changed, pseudonyms)):
                pass
        after: Item | None = (0, 0, "")
        while spend_keys and after:
            items, after = await store.read(read_items, [row.seq for row in rows], after)
            if new := [(seq, n, spend_keys[key]) for seq, n, key in items if key in spend_keys]:
                await store.write(writes.RenameSpendKeys(new))
        last = rows[-1].seq
