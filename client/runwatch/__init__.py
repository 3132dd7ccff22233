"""Create long-running work, report on it, and wait for it without polling."""
