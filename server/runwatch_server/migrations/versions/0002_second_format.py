"""The second format. Its steps are in format_0002/, and backfill.py runs after them."""

from runwatch_server.migrations.format_0002 import (
    accounts,
    bounded_work,
    limits,
    output,
    tokens,
    webhooks,
)

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for step in (bounded_work, output, limits, accounts, webhooks, tokens):
        step.upgrade()
