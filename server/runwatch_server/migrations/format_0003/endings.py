"""Finished work can be listed in the order of its endings."""

from runwatch_server.migrations.schema import SCOPE, index


def upgrade() -> None:
    columns = (*SCOPE, "state", "ended_at", "seq")
    index("endings_by_state", "operations", *columns, where="ended_at IS NOT NULL")
