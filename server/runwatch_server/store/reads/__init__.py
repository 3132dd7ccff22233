"""The queries behind reads. Each asks the database, never a cache, and is bounded."""
