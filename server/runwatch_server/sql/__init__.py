"""Statements, sessions and index scans, for either kind of database."""
