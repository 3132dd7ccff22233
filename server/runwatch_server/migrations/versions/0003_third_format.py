"""The third format. Its steps are in format_0003/."""

from runwatch_server.migrations.format_0003 import (
    accounts,
    actors,
    clock,
    endings,
    fillfactor,
    locks,
    metrics,
    output,
    prices,
    purges,
    stamp,
    tickets,
    trees,
    usage,
    workers,
)

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    steps = (clock, output, usage, purges, tickets, locks, trees, workers, accounts, stamp)
    for step in (*steps, prices, metrics, actors, endings, fillfactor):
        step.upgrade()
