"""The clients' methods, each written once, as a coroutine that takes a Caller."""
