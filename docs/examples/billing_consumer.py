"""Bills every ending and all late spend exactly once, however often anything is killed.

Usage: python billing_consumer.py LEDGER.db
"""

import sqlite3
import sys
from decimal import Decimal

import runwatch

SCHEMA = """
CREATE TABLE IF NOT EXISTS charges (workspace, environment, id, state, usd TEXT, points, ending);
CREATE INDEX IF NOT EXISTS charges_by_ending ON charges (ending);
CREATE TABLE IF NOT EXISTS place (cursor);
INSERT INTO place SELECT NULL WHERE NOT EXISTS (SELECT * FROM place);
"""


def consume(rw: runwatch.Client, ledger: sqlite3.Connection) -> None:
    ledger.executescript(SCHEMA)
    (cursor,) = ledger.execute("SELECT cursor FROM place").fetchone()
    # With no cursor yet, it begins with a snapshot of everything that has ended so far.
    for event in rw.watch(workspace="*", environment="*", done=True, after=cursor):
        # One transaction: the charge and the cursor are both saved, or neither is.
        with ledger:
            note = charge(ledger, event.operation)
            # A snapshot may be older than the events that are kept, so it is never resumed.
            if event.cause != "snapshot":
                ledger.execute("UPDATE place SET cursor = ?", (event.cursor,))
        if note:
            print(note, flush=True)


def charge(ledger: sqlite3.Connection, work: runwatch.Operation) -> str:
    """Adds a row for what is not billed yet. Late spend stands beside `cost_usd`, and may grow."""
    scope, ending = work.scope, str(work.ended_revision)
    billed = ledger.execute("SELECT usd FROM charges WHERE ending = ?", (ending,)).fetchall()
    usd = work.cost_usd + work.late_spend_usd - sum(Decimal(amount) for (amount,) in billed)
    if billed and not usd:
        return ""
    points = work.generation.settlement.net_charged_points if work.generation and not billed else 0
    row = (scope.workspace, scope.environment, work.id, work.state, usd, points, ending)
    ledger.execute("INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?, ?)", [*map(str, row)])
    return f"{scope.workspace}/{work.id}: {usd} USD, {points} points"


if __name__ == "__main__":
    consume(runwatch.Client(), sqlite3.connect(sys.argv[1]))
