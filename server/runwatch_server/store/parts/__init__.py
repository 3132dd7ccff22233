"""The parts of a write transaction. Each tracks and flushes its own changes."""
