"""Judges a history against the guarantees, apart from Bounded, which no history can show.

It knows the wire contract and nothing of the server's code. Each check yields the key of an
operation (or of a scope, a group or an account) with what is wrong.
"""

from typing import NamedTuple

from tests.faults.checker import (
    budgets,
    cancels,
    checkpoints,
    claims,
    clocks,
    costs,
    durability,
    isolation,
    leases,
    ledgers,
    limits,
    lost_claims,
    money,
    output,
    parents,
    purges,
    recoveries,
    repeats,
    sessions,
    stalls,
    timers,
    trees,
    usage,
    waits,
    watches,
    webhooks,
    winding_down,
)
from tests.faults.checker.branches import branches

GUARANTEES = {
    "Durable": [
        *(durability.durable, output.durable, webhooks.durable, purges.durable),
        *(checkpoints.durable, lost_claims.durable, parents.durable),
    ],
    "Fresh": [durability.fresh, output.fresh],
    "Final": [durability.final, output.final],
    "Gapless": [watches.gapless, output.gapless, waits.gapless, webhooks.gapless, purges.gapless],
    "Resumable": [watches.resumable, recoveries.resumable, output.resumable, waits.resumable],
    "Fenced": [claims.fenced, leases.fenced, sessions.fenced, lost_claims.fenced, output.fenced],
    "Live": [timers.live, cancels.live, leases.live, sessions.live, stalls.live],
    "Once": [repeats.once, output.once, webhooks.once],
    "Conserved": [
        *(money.conserved, ledgers.conserved, usage.conserved),
        *(costs.conserved, lost_claims.conserved, trees.conserved),
        *(clocks.time_runs_evenly, clocks.times_follow_the_wall_clock),
    ],
    "Isolated": [isolation.isolated, webhooks.isolated, purges.isolated, parents.isolated],
    "Limited": [limits.limited, budgets.limited, winding_down.limited],
}


class Violation(NamedTuple):
    guarantee: str
    # workspace/environment/id
    operation: str
    problem: str

    def __str__(self):
        return f"{self.guarantee}: {self.operation}: {self.problem}"


def check(history, guarantees=GUARANTEES):
    return examine(history, guarantees)[0]


def examine(history, guarantees=GUARANTEES):
    """Returns the violations, and the evidence of the log that survived."""
    found = []
    for evidence in branches(history):
        found += [
            Violation(guarantee, "/".join(key), problem)
            for guarantee in guarantees
            for find in GUARANTEES[guarantee]
            for key, problem in find(evidence)
        ]
    # What came before a restore or a failover is judged on both sides of it.
    return list(dict.fromkeys(found)), evidence
