"""Queued work, in the order in which claims take it."""
