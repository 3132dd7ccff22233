"""The contract's enums as lower-case words: STATE_TIMED_OUT is "timed_out"."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

from runwatch.shared.errors import invalid
from runwatch.v1 import (
    credit_service_pb2,
    event_pb2,
    generation_pb2,
    operation_pb2,
    run_pb2,
    status_service_pb2,
    webhook_service_pb2,
)


class _Enum(Protocol):
    def items(self) -> Iterable[tuple[str, int]]: ...


class EnumWords:
    """Translates between one enum's numbers and its words. Iterating gives the words in order."""

    def __init__(self, enum: _Enum, other_spellings: Mapping[str, str] | None = None) -> None:
        names = {number: name for name, number in enum.items()}
        self._prefix = names.pop(0).removesuffix("UNSPECIFIED")
        self._words = {n: name.removeprefix(self._prefix).lower() for n, name in names.items()}
        self._numbers = {_letters(word): number for number, word in self._words.items()}
        for spelling, word in (other_spellings or {}).items():
            self._numbers[spelling] = self._numbers[_letters(word)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._words.values())

    def word(self, number: int) -> Any:
        """Returns None for an unset value, and "unknown" for one that only a newer server has."""
        return self._words.get(number, "unknown") if number else None

    def find(self, word: str) -> int | None:
        """Reads a word as people type it: in any case, with or without separators or prefix."""
        return self._numbers.get(_letters(word).removeprefix(_letters(self._prefix)))

    def number(self, word: str, field: str) -> Any:
        """Like `find`, but refuses an unknown word."""
        if number := self.find(str(word)):
            return number
        raise invalid(field, f"is {word!r}; use one of {', '.join(self)}")


def _letters(word: str) -> str:
    return re.sub(r"[\s_-]", "", word.lower())


STATES = EnumWords(
    operation_pb2.State,
    {"canceled": "cancelled", "timeout": "timed_out", "awaiting": "awaiting_approval"},
)
KINDS = EnumWords(operation_pb2.Kind)
LIST_ORDERS = EnumWords(status_service_pb2.ListOrder)
QUEUE_REASONS = EnumWords(operation_pb2.QueueReason)
CAUSES = EnumWords(event_pb2.Cause)
DECISIONS = EnumWords(run_pb2.Decision)
DELIVERY_STATUSES = EnumWords(generation_pb2.DeliveryStatus)
SETTLEMENT_STATUSES = EnumWords(generation_pb2.SettlementStatus)
ENTRY_KINDS = EnumWords(credit_service_pb2.EntryKind)
DELIVERY_STATES = EnumWords(webhook_service_pb2.DeliveryState)
