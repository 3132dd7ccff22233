"""Read-only views of the contract's messages, in Python's own types."""
