"""The types and helpers that every layer of the server uses."""
