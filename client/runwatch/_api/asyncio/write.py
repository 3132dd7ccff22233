"""The methods by which claims and reporters write text and metrics."""

from collections.abc import Mapping
from typing import SupportsFloat

from runwatch._values.arguments import ExplainsArguments
from runwatch._worker.report_sender import Sender


class AsyncWriteMethods(ExplainsArguments):
    def __init__(self, sender: Sender) -> None:
        self._sender = sender

    def log(self, line: object = "", *, stream: str = "stdout") -> None:
        """Writes a line of output, as `write` does, and ends it."""
        self._sender.output.write(line, stream, "\n")

    def write(self, text: str | bytes, *, stream: str = "stdout") -> None:
        """Adds text to a stream of the output, and returns at once. Any thread may call it.

        The text is sent within 50 ms, and before any later report. If 8 MiB are unsent, a thread
        waits for up to a second and an event loop does not wait; then the oldest text is dropped,
        and a mark says so. Bytes are read as UTF-8.
        """
        self._sender.output.write(text, stream)

    def metrics(
        self,
        values: Mapping[str, SupportsFloat | None] | None = None,
        /,
        *,
        step: int | None = None,
        **more: SupportsFloat | None,
    ) -> None:
        """Adds a point to each named series, as in `metrics(step=10, loss=0.31)`, like `write`.

        A name such as "train/loss" goes in a dict. `step` defaults to one more than the last.
        """
        self._sender.output.metrics({**(values or {}), **more}, step)

    async def flush(self) -> None:
        """Waits until all that was written is stored. Raises if the server refused any of it."""
        await self._sender.flush()
        self._sender.raise_refusal()
