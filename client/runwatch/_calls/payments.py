"""The request ids of calls that move money."""

from runwatch._transport.caller import new_request_id


def payment_id(given: str | None) -> str:
    """Returns the caller's id or a new one. An empty one is passed on, for the server to refuse."""
    return new_request_id() if given is None else given
