"""How the store's threads answer a call that waits on the event loop."""

import asyncio
from typing import Any

from runwatch._errors import StoreUnavailable


def answer(future: asyncio.Future[Any], result: Any) -> None:
    if future.done():
        return
    if isinstance(result, Exception):
        future.set_exception(result)
    else:
        future.set_result(result)


def unavailable() -> StoreUnavailable:
    """The refusal for any failure of the database. The driver's words go to the log alone."""
    return StoreUnavailable(
        "the server cannot use its database; try again, with the same request_id"
    )
