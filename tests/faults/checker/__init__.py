"""Judges a history against the ten guarantees.

It knows the wire contract and nothing of the server's code. Each check yields the key of an
operation (or of a scope) with what is wrong.
"""

from typing import NamedTuple

from tests.faults.checker import claims, durability, isolation, money, watches
from tests.faults.checker.evidence import Evidence

GUARANTEES = {
    "Durable": durability.durable,
    "Fresh": durability.fresh,
    "Final": durability.final,
    "Gapless": watches.gapless,
    "Resumable": watches.resumable,
    "Fenced": claims.fenced,
    "Live": claims.live,
    "Once": claims.once,
    "Conserved": money.conserved,
    "Isolated": isolation.isolated,
}


class Violation(NamedTuple):
    guarantee: str
    # workspace/environment/id
    operation: str
    problem: str

    def __str__(self):
        return f"{self.guarantee}: {self.operation}: {self.problem}"


def check(history):
    evidence = Evidence(history)
    return [
        Violation(guarantee, "/".join(key), problem)
        for guarantee, find in GUARANTEES.items()
        for key, problem in find(evidence)
    ]
