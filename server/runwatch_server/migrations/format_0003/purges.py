"""A purge gets what it needs to find an operation's labels in usage and in the ledger."""

import sqlalchemy as sa
from alembic import op

from runwatch.v1.credit_service_pb2 import Entry
from runwatch_server.common.record_pb2 import StoredTally
from runwatch_server.migrations.schema import SCOPE, add_column, index, new_table, required

_PAGE = 5000
_CHARGED = sa.text("""
    SELECT balances.id, usage.id, seq FROM usage JOIN balances
    USING (workspace, environment, account) WHERE kind = 3 ORDER BY seq
""")
_ENTRIES = sa.text(f"""
    SELECT balance_id, number, seq, data FROM entries WHERE (balance_id, number) > (:id, :number)
    ORDER BY balance_id, number LIMIT {_PAGE}
""")
_LINK = sa.text("UPDATE entries SET seq = :seq WHERE balance_id = :id AND number = :number")
_GONE = "NOT EXISTS (SELECT 1 FROM operations WHERE operations.seq = usage.seq)"


def upgrade() -> None:
    add_column("usage", "erased", sa.Boolean, sa.false())
    new_table(
        "erasures",
        *required(workspace=sa.Text, environment=sa.Text, seq=sa.BigInteger, labels=sa.Text),
        sa.PrimaryKeyConstraint(*SCOPE, "seq"),
    )
    _mark_purged()
    index("erased_usage", "usage", *SCOPE, "seq", where="erased")
    _link_entries()


def _mark_purged() -> None:
    """Leaves what earlier purges missed to the next. Retention's deletions cannot be told apart."""
    connection = op.get_bind()
    tallies = connection.exec_driver_sql("SELECT * FROM tallies WHERE group_id = ''").mappings()
    expiring = {
        (row["workspace"], row["environment"])
        for row in tallies
        if StoredTally.FromString(row["data"]).expired_through
    }
    gone = sa.text(f"SELECT seq, workspace, environment, account FROM usage WHERE {_GONE}")
    purged = [
        {"seq": seq, "erased": True}
        for seq, *scope, account in connection.execute(gone)
        if tuple(scope) not in expiring or account.startswith("purged:")
    ]
    if purged:
        connection.execute(sa.text("UPDATE usage SET erased = :erased WHERE seq = :seq"), purged)
    op.execute(
        "INSERT INTO erasures SELECT workspace, environment, seq, '[]' FROM usage WHERE erased"
    )


def _link_entries() -> None:
    """An id that was used twice gets its latest operation, and both are renamed together."""
    connection = op.get_bind()
    seqs = {(balance, id): seq for balance, id, seq in connection.execute(_CHARGED)}
    after = {"id": -1, "number": 0}
    while rows := connection.execute(_ENTRIES, after).all():
        links = [
            {"id": id, "number": number, "seq": found}
            for id, number, seq, data in rows
            if seq is None and (found := seqs.get((id, Entry.FromString(data).operation_id)))
        ]
        if links:
            connection.execute(_LINK, links)
        after = {"id": rows[-1][0], "number": rows[-1][1]}
