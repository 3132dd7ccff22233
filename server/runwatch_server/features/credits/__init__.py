"""Balances of points, their ledgers, and the receipts for images."""
