"""SQLite and PostgreSQL: connecting to each, and copying from one to the other."""
