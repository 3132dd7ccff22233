"""What a server has seen, from its own metrics."""

from collections import Counter

from tests.support.servers import eventually

# The longest silence of the tests' server on a watch, in seconds.
IDLE = 0.1


def calls(server):
    """The calls that have ended, by method."""
    counted = Counter()
    for sample in server.samples():
        if sample.name == "runwatch_calls_total":
            counted[sample.labels["method"].rpartition("/")[2]] += int(sample.value)
    return counted


def await_watchers(server, count):
    eventually(lambda: server.metric("runwatch_watchers") == count)
