"""Bills every ending exactly once, however often this program or the server is killed.

Usage: python billing_consumer.py LEDGER.db
"""

import sqlite3
import sys

import runwatch

SCHEMA = """
CREATE TABLE IF NOT EXISTS charges (workspace, environment, id, state, usd TEXT, points TEXT);
CREATE TABLE IF NOT EXISTS place (cursor);
INSERT INTO place SELECT NULL WHERE NOT EXISTS (SELECT * FROM place);
"""


def consume(rw: runwatch.Client, ledger: sqlite3.Connection) -> None:
    ledger.executescript(SCHEMA)
    (cursor,) = ledger.execute("SELECT cursor FROM place").fetchone()
    # With no cursor yet, it begins with everything that has ended so far.
    for event in rw.watch(workspace="*", environment="*", endings_only=True, after=cursor):
        work, scope = event.operation, event.operation.scope
        points = work.generation.settlement.net_charged_points if work.generation else 0
        row = (scope.workspace, scope.environment, work.id, work.state, work.cost_usd, points)
        # One transaction: the charge and the cursor are both saved, or neither is.
        with ledger:
            ledger.execute("INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?)", [*map(str, row)])
            ledger.execute("UPDATE place SET cursor = ?", (event.cursor,))
        print(f"{scope.workspace}/{work.id}: {work.cost_usd} USD, {points} points", flush=True)


if __name__ == "__main__":
    consume(runwatch.Client(), sqlite3.connect(sys.argv[1]))
