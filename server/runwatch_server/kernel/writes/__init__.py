"""The kernel's own changes to the database. Each runs in the writer."""
