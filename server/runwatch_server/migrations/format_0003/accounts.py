"""Accounts take turns in the queue, and have slots."""

import sqlalchemy as sa
from alembic import op

from runwatch_server.common.digests import number_of
from runwatch_server.migrations.schema import (
    SCOPE,
    add_column,
    index,
    new_table,
    number_key,
    optional,
    required,
)

_RANKS_A_PRIORITY = 2**54
_PAGE = 10_000
_LEADING = ("status", "account_number")
_GROUPED, _GATED = "group_id IS NOT NULL", "gate IS NOT NULL"
_CLAIMS_INDEXES = {
    "queue_by_status": ((), ""),
    "queue_by_scope": (SCOPE, ""),
    "queue_by_name": ((*SCOPE, "name"), ""),
    "queue_by_kind": ((*SCOPE, "kind"), ""),
    "queue_by_group": ((*SCOPE, "group_id"), _GROUPED),
    "queue_by_gate": (("gate",), _GATED),
    "queue_by_gate_and_name": (("gate", "name"), _GATED),
}


def upgrade() -> None:
    for name in _CLAIMS_INDEXES:
        op.drop_index(name, "queue")
    add_column("queue", "account", sa.Text, "")
    add_column("queue", "account_number", sa.BigInteger, "0")
    _name_accounts()
    for name, (columns, where) in _CLAIMS_INDEXES.items():
        index(name, "queue", *_LEADING, *columns, "rank", where=where)
    due = " AND due_at IS NULL"
    index("due_by_group", "queue", "status", *SCOPE, "group_id", "rank", where=_GROUPED + due)
    index("due_by_gate", "queue", "status", "gate", "rank", where=_GATED + due)
    _subqueues()
    new_table("plain_turns", number_key("number"), *required(revision=sa.BigInteger))
    index("plain_turns_by_age", "plain_turns", "revision")
    _slots()


def _name_accounts() -> None:
    """An operation's account is stored as its tag with the empty key."""
    connection, after = op.get_bind(), 0
    page = sa.text(
        "SELECT queue.seq, value FROM queue JOIN tags ON tags.seq = queue.seq AND key = '' "
        f"WHERE queue.seq > :after ORDER BY queue.seq LIMIT {_PAGE}"
    )
    update = sa.text("UPDATE queue SET account = :name, account_number = :number WHERE seq = :seq")
    while rows := connection.execute(page, {"after": after}).all():
        named = [{"seq": seq, "name": name, "number": number_of(name)} for seq, name in rows]
        connection.execute(update, named)
        after = rows[-1][0]


def _subqueues() -> None:
    subqueues = new_table(
        "subqueues",
        number_key("number"),
        *required(workspace=sa.Text, environment=sa.Text, name=sa.Text, account=sa.Text),
        *required(start=sa.BigInteger, account_number=sa.BigInteger, turn=sa.BigInteger),
    )
    index("subqueues_by_turn", "subqueues", "turn")
    index("subqueues_by_scope", "subqueues", *SCOPE, "turn")
    index("subqueues_by_account", "subqueues", "account_number", "turn")
    index("subqueues_by_name", "subqueues", *SCOPE, "name", "turn")
    start = f"rank - rank % {_RANKS_A_PRIORITY}"
    # The statuses 0 and 2 are those of ready and of gated work.
    query = sa.text(
        f"SELECT workspace, environment, name, account, {start} AS start, account_number, "
        "min(rank) AS turn FROM queue WHERE account != '' AND status IN (0, 2) "
        "GROUP BY 1, 2, 3, 4, 5, 6"
    )
    rows = op.get_bind().execute(query).all()
    op.bulk_insert(
        subqueues, [{"number": number_of(*map(str, r[:5])), **r._asdict()} for r in rows]
    )


def _slots() -> None:
    new_table(
        "accounts",
        *required(workspace=sa.Text, environment=sa.Text, account=sa.Text, active=sa.BigInteger),
        *optional(max_parallel=sa.BigInteger),
        sa.PrimaryKeyConstraint(*SCOPE, "account"),
        sqlite_with_rowid=False,
    )
    # The states 2 and 3 are STARTING and RUNNING.
    op.execute(
        "INSERT INTO accounts (workspace, environment, account, active) "
        "SELECT workspace, environment, value, count(*) FROM operations "
        "JOIN tags ON tags.seq = operations.seq AND key = '' WHERE ended_revision IS NULL "
        "AND (state IN (2, 3) OR operations.seq IN (SELECT seq FROM leases)) GROUP BY 1, 2, 3"
    )
