"""Masks one operation's text as it is sent, so that a write costs its own thread nothing more."""

import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from runwatch._secrets import values
from runwatch._secrets.masking import StreamMask

_MOST_STREAMS = 100


class Text(NamedTuple):
    stream: str
    text: bytes | bytearray
    at: int


class OutputMask:
    def __init__(self) -> None:
        # The stream that was written to last comes last.
        self._streams: dict[str, StreamMask] = {}
        self.holds_text = False

    def apply(self, batch: list[Text], *, is_last: bool) -> list[Text]:
        """Returns the texts to send in place of a batch. After the last, nothing is held back."""
        if not (batch or is_last):
            return batch
        masked = [one for one in self._masked(batch, is_last) if one.text]
        self.holds_text = any(mask.holds_text for mask in self._streams.values())
        return masked

    def _masked(self, batch: Iterable[Text], is_last: bool) -> Iterator[Text]:
        known, streams = values.known(), self._streams
        for stream, text, at in batch:
            mask = streams.pop(stream) if stream in streams else StreamMask()
            streams[stream] = mask
            yield Text(stream, mask.add(text, known), at)
            if len(streams) > _MOST_STREAMS:
                oldest = next(iter(streams))
                yield Text(oldest, streams.pop(oldest).end(known), at)
        for stream, mask in streams.items():
            if is_last and mask.holds_text:
                yield Text(stream, mask.end(known), time.time_ns())
