"""What the large databases hold. filling.py says what a dataset is."""

from benchmarks.datasets import (
    accounts,
    backlog,
    blocked,
    customers,
    groups,
    history,
    overdue,
    sweeps,
    trees,
)

# The counts at which the rows use each, from the longest to fill to the shortest.
COUNTS = {
    history: (1_000_000, 100_000),
    accounts: (1_000_000, 100_000),
    backlog: (100_000,),
    blocked: (100_000,),
    customers: (100_000,),
    trees: (100_000,),
    sweeps: (10_000,),
    groups: (10_000,),
    overdue: (50_000,),
}
