"""Counts what is in a tree, from its totals."""

from collections import Counter

from runwatch._frontend import formatting
from runwatch.v1.operation_pb2 import Operation

UNSUCCESSFUL = ("failed", "cancelled", "timed_out")


def counts(operation: Operation) -> Counter[str]:
    """Counts the operation and all below it, by state."""
    return Counter(operation.tree.counts or [formatting.state(operation)])


def counts_below(operation: Operation) -> Counter[str]:
    return counts(operation) - Counter([formatting.state(operation)])


def unsuccessful(by_state: Counter[str]) -> Counter[str]:
    return +Counter({state: by_state[state] for state in UNSUCCESSFUL})


def unfinished(by_state: Counter[str]) -> Counter[str]:
    return by_state - unsuccessful(by_state) - Counter(succeeded=by_state["succeeded"])


def unfinished_below(operation: Operation) -> Counter[str]:
    return unfinished(counts_below(operation))


def failures(operation: Operation) -> int:
    """How much of its tree has ended without success, and has no rerun that stands in for it."""
    if operation.HasField("tree"):
        return operation.tree.failures
    return int(formatting.state(operation) in UNSUCCESSFUL)
