"""Keeping locks costs the writer no more behind a backlog of work that needs several."""

import pytest

from runwatch_server.kernel.writes.maintenance import FireTimers
from tests.store.test_claim_queues import HOME, claim, claiming, create, selecting
from tests.store.transactions import create_many, run, steps

BACKLOG = 500


def flushed(write):
    return lambda tx: (write.run(tx), tx.flush())


@pytest.mark.slow
def test_work_that_waits_for_locks_or_behind_kept_ones_costs_no_steps(session):
    create(session, "holder", "first", locks=["x"])
    assert claim(session, "first") == "holder"
    create(session, "big", "big", locks=["x", "y"], priority=1)
    writes = [claiming(selecting(*names)) for names in ([], ["big"], ["small"], ["pair"], ["none"])]
    writes.append(FireTimers())

    def costs():
        for name, locks in (("small", ["y"]), ("pair", ["x", "y"]), ("pair", ["x", "z"])):
            specs = [{"id": f"m{next(ids)}", "name": name, "locks": locks} for _ in range(size)]
            create_many(session, HOME, specs)
        assert run(session, writes[0]).claims == []
        return [steps(session, flushed(write)) for write in writes]

    ids, size = iter(range(10**9)), 100
    few = costs()
    size = BACKLOG
    for before, after in zip(few, costs(), strict=True):
        assert after < 2 * before + 200
