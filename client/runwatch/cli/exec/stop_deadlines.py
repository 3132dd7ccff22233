"""How long the command of `runwatch exec` may take to stop, before it is killed.

The server frees a job's slot and locks when its `cancel_grace` is over, and an outer `exec` kills
this one when its own time is over. The command must be gone before either.
"""

import math
import os
import time

from runwatch import ClaimLost, current
from runwatch._api.current_job import SOCKET_VARIABLE
from runwatch._frontend.formatting import epoch
from runwatch.v1.operation_pb2 import Operation

# Killing a command and reporting that is given this long, or a quarter of the time if that is less.
_MARGIN_SECONDS = 1.0
# A lease has three quarters of its length left at any time, since that is when it is renewed.
_SAFE_PART_OF_LEASE = 2 / 3


class StopDeadlines:
    """Gives times in seconds from now. It is made when the claim is new."""

    def __init__(self, claimed: Operation, lease: float, kill_after: float) -> None:
        self._grace = claimed.policy.cancel_grace.ToNanoseconds() / 1e9
        self._lease = lease
        self.kill_after = min(kill_after, _less_margin(self._grace))
        # This machine's wall clock need not agree with the server's.
        self._server_offset = epoch(claimed.holder.last_heard_at) - time.monotonic()

    def after_stop(self, operation: Operation) -> float:
        """Returns the time left after a cancel or a limit, of which the news may have come late."""
        now = time.monotonic() + self._server_offset
        margin = self._grace - _less_margin(self._grace)
        if operation.HasField("winding_down_until"):
            return min(self.kill_after, epoch(operation.winding_down_until) - now - margin)
        left = epoch(operation.cancel_detail.requested_at) + self._grace - now
        # A cancel that has outlasted its grace was given that again, after an outage.
        if operation.cancel_requested and left > 0:
            return min(self.kill_after, left - margin)
        return self.kill_after

    def after_our_death(self) -> float:
        """Returns the time that the command gets if this process is killed."""
        # Our death may be the end of an outer job, which knows nothing of our command.
        if os.environ.get(SOCKET_VARIABLE):
            return 0
        return min(self.kill_after, self._lease * _SAFE_PART_OF_LEASE)


def under_outer_exec() -> float:
    """Returns the time left if an `exec` that runs this one is stopping it, or else infinity."""
    try:
        left = current()._call("time_left")
    except ClaimLost:
        return math.inf
    return math.inf if left is None else _less_margin(left)


def _less_margin(seconds: float) -> float:
    return seconds - min(_MARGIN_SECONDS, seconds / 4)
