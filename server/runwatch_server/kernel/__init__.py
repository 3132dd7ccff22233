"""Records, the log, leases and the queue, with the one writer. It knows no feature."""
