"""The reads that take several calls, shared by both clients as coroutines over a Caller."""
