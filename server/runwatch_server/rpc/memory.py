"""Bounds the memory that open calls hold, in total and for each caller."""

from typing import Self

from runwatch.shared.errors import Overloaded
from runwatch_server.settings import Tuning

# This is about what an idle watch takes.
CALL_BYTES = 32 * 1024
# A heartbeat for a thousand claims is a small request, and a default page a small response.
_SMALL_REQUEST = 128 * 1024
_SMALL_RESPONSE = 64 * 1024


class Quota:
    """Bytes that callers share. Each may hold as many as are free, so one alone gets half."""

    def __init__(self, size: int, complaint: str) -> None:
        self._free, self._complaint = size, complaint
        self._held: dict[str, int] = {}

    def require_room(self, caller: str, size: int) -> None:
        wanted = self._held.get(caller, 0) + size
        if wanted and wanted > self._free - size:
            raise Overloaded(f"{self._complaint}; try again after a pause")

    def add(self, caller: str, size: int) -> None:
        """Counts bytes whether or not there is room. A negative size gives them back."""
        self._free -= size
        if held := self._held.pop(caller, 0) + size:
            self._held[caller] = held


class Memory:
    """One server's quotas for the calls that it has admitted."""

    def __init__(self, tuning: Tuning) -> None:
        size, unread = tuning.large_message_bytes, "too many large responses have not been read yet"
        # Small requests count only with their calls, so no load of large ones keeps them out.
        self.calls = Quota(tuning.call_bytes, "too many calls are open")
        self.requests = Quota(size, "too many large requests are in progress")
        self.read_responses = Quota(size, unread)
        # These cannot be refused, since their writes have been made, so they may exceed the quota.
        self.write_responses = Quota(size, unread)


class Reservation:
    """What one call holds. Its transport releases it once the response has been sent."""

    __slots__ = ("_caller", "_held", "_memory")

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._caller = ""
        self._held: dict[Quota, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def assign(self, caller: str) -> None:
        """Counts all that the call holds against this caller."""
        held = self._held
        self.release()
        self._caller = caller
        for quota, size in held.items():
            self._hold(quota, size)

    def hold_request(self, size: int) -> None:
        large = size > _SMALL_REQUEST
        self._hold(self._memory.calls, CALL_BYTES if large else CALL_BYTES + size)
        self._hold(self._memory.requests, size if large else 0)

    def hold_response(self, size: int, *, written: bool = False) -> None:
        """With `written`, the call has changed something, and it is too late to refuse it."""
        quota = self._memory.write_responses if written else self._memory.read_responses
        self._hold(quota, size if size > _SMALL_RESPONSE else 0, refusable=not written)

    def require_room_to_write(self) -> None:
        self._memory.write_responses.require_room(self._caller, 0)

    def release(self) -> None:
        for quota, size in self._held.items():
            quota.add(self._caller, -size)
        self._held = {}

    def _hold(self, quota: Quota, size: int, *, refusable: bool = True) -> None:
        if more := size - self._held.get(quota, 0):
            if more > 0 and refusable:
                quota.require_room(self._caller, more)
            quota.add(self._caller, more)
            self._held[quota] = size
