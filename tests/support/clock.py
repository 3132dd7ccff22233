"""Waiting for the clock, for the few tests whose condition is that a deadline has passed."""

import time

from runwatch_server.common.times import SECOND
from runwatch_server.kernel.clock import OUTAGE_GAP


def wait_until(moment, offset=0):
    """Returns `offset` seconds after a server's Timestamp, or at once if that is past."""
    time.sleep(max(0, moment.ToNanoseconds() / 1e9 + offset - time.time()))


def wait_for_an_outage():
    """Returns once a stop that has just begun is long enough for a server to call it an outage."""
    time.sleep(1.1 * OUTAGE_GAP / SECOND)
