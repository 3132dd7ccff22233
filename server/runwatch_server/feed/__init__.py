"""The tail of the event log, and those who wait on it."""
