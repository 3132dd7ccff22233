"""Alembic's entry point. connect.migrate() supplies the connection and its transaction."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
