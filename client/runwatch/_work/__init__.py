"""Reporting on work, holding claims and serving them."""
