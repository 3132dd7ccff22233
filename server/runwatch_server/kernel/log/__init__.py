"""The event log: appending to it, trimming it and reading it."""
