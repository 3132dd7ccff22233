"""Failures of an operator's command, as opposed to a refused call."""

from runwatch._errors import Error


class SetupError(Error):
    """One line for the operator: what is wrong, and what to do. It never holds a secret."""
