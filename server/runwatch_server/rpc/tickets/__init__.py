"""Tickets: short-lived bearer tokens that show an end user the progress of their own work."""
