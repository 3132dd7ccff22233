"""Locks, and the limits and budgets of groups."""
