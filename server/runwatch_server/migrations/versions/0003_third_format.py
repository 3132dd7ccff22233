"""The third format. Its steps are in format_0003/."""

from runwatch_server.migrations.format_0003 import (
    clock,
    fillfactor,
    locks,
    output,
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
    for step in (clock, output, usage, purges, tickets, locks, trees, workers, stamp, fillfactor):
        step.upgrade()
