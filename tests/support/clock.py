"""Waiting for the clock, for the few tests whose condition is that a deadline has passed."""

import time
from datetime import timedelta

from runwatch_server.common.times import SECOND
from runwatch_server.kernel.clock import OUTAGE_GAP


def wait_for_timers(api, seconds):
    """Returns once the server has fired every timer that is due within these seconds from now.

    Timers fire in order, so the ending of a new operation with that timeout proves it.
    """
    witness = api.create(policy={"timeout": timedelta(seconds=seconds)})
    assert api.get(witness.id, wait_seconds=30).done


def wait_until(moment, offset=0):
    """Returns `offset` seconds after a server's Timestamp, or at once if that is past."""
    time.sleep(max(0, moment.ToNanoseconds() / 1e9 + offset - time.time()))


def wait_for_an_outage():
    """Returns once a stop that has just begun is long enough for a server to call it an outage."""
    time.sleep(1.1 * OUTAGE_GAP / SECOND)
