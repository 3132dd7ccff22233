"""Every change to the database that a running server makes. Each runs in the writer."""
