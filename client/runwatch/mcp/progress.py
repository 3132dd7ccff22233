"""Progress notifications, which show an agent that a wait is alive."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from runwatch import Operation

_PERIOD = 2


class ProgressNotifier:
    """Reports the seconds waited, since MCP's number must rise and the work's own may fall."""

    def __init__(self, send: Callable[[float, float, str], Awaitable[None]]) -> None:
        self._send = send
        self._message = "waiting"

    def show(self, operation: Operation) -> None:
        """Sets the next notification's message. Sending it at once could flood the agent."""
        parts: list[str] = [operation.state]
        if operation.generation:
            images = operation.generation.image_progress
            parts.append(f"{images.ready}/{images.total} images ready")
        elif done := operation.progress:
            if done.current or done.total:
                parts.append(f"{done.current}/{done.total}" if done.total else str(done.current))
            parts.append(done.message)
        self._message = ", ".join(filter(None, parts))

    @contextmanager
    def waiting(self, seconds: int) -> Iterator[None]:
        ticking = asyncio.create_task(self._tick(seconds))
        try:
            yield
        finally:
            ticking.cancel()

    async def _tick(self, seconds: int) -> None:
        for waited in range(0, seconds, _PERIOD):
            await self._send(waited, seconds, self._message)
            await asyncio.sleep(_PERIOD)
