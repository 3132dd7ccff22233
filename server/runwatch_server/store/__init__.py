"""The database: its tables, the one writer, and the queries."""
