"""What webhooks are told, and when they are tried again."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from runwatch.v1.event_pb2 import Event
from runwatch.v1.operation_pb2 import STATE_AWAITING_APPROVAL
from runwatch_server.common.record_pb2 import StoredWebhook
from runwatch_server.common.times import SECOND

# A larger event is cut down, as the Standard Webhooks spec advises.
LARGEST_EVENT = 20_000

# In units of the first delay, which at 5 s makes them 30 s, 2, 10 and 30 min, and 2 to 30 h.
_DELAYS = (1, 6, 24, 120, 360, 1440, 3600, 7200, 14_400, 21_600)
_FIVE_DAYS = 86_400


class EventType(StrEnum):
    ENDED = "operation.ended"
    STATE_CHANGED = "operation.state_changed"
    APPROVAL_REQUESTED = "operation.approval_requested"
    BUDGET_WARNING = "group.budget_warning"


def types_of_change(event: Event) -> Iterable[EventType]:
    """The types under which an event that changes the state is delivered."""
    yield EventType.STATE_CHANGED
    if event.operation.done:
        yield EventType.ENDED
    elif event.operation.state == STATE_AWAITING_APPROVAL:
        yield EventType.APPROVAL_REQUESTED


def delivery_id(webhook_id: str, number: int) -> str:
    """Names a delivery. Two webhooks may share a receiver, which drops ids that it has seen."""
    return f"msg_{webhook_id.removeprefix('wh_')}_{number}"


def signing_secrets(stored: StoredWebhook, now: int) -> list[bytes]:
    if stored.previous_secret and now < stored.previous_secret_until:
        return [stored.secret, stored.previous_secret]
    return [stored.secret]


class Schedule(NamedTuple):
    """The periods of delivery, in microseconds, which all follow from the first delay."""

    first: int

    def delay(self, failures: int) -> int | None:
        """How long to wait after that many failures, or None if it is time to give up."""
        return self.first * _DELAYS[failures - 1] if failures <= len(_DELAYS) else None

    @property
    def longest_delay(self) -> int:
        return self.first * _DELAYS[-1]

    @property
    def longest_failure(self) -> int:
        """How long an endpoint may fail before it is disabled."""
        return self.first * _FIVE_DAYS

    @property
    def timeout(self) -> int:
        return min(15 * SECOND, max(2 * SECOND, 3 * self.first))

    @property
    def lease(self) -> int:
        """How long an attempt is left to its sender, which may have crashed."""
        return 2 * self.timeout
