"""Finds an owner's members. Budgets and cancels know of an owner only this and its totals."""

from runwatch_server.common.selection import Owner, Selection
from runwatch_server.kernel.records import filters
from runwatch_server.kernel.records.search import UNFINISHED_BY_GROUP
from runwatch_server.sql.scans import Scan, Window, read_window
from runwatch_server.sql.session import Session


def unfinished(session: Session, owner: Owner, after: int, size: int) -> Window:
    """Returns the seqs of its next unfinished members."""
    return read_window(session, [Scan(UNFINISHED_BY_GROUP, [owner])], after, size)


def among(session: Session, owner: Owner, seqs: list[int]) -> list[int]:
    """Returns those of the operations that are its members, in the same order."""
    selection = Selection.of_group(owner.scope, owner.id)
    return filters.matching(session, seqs, filters.identity(selection))
