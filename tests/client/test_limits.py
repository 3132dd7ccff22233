"""Priority, locks, a group's limits and reruns."""

import pytest

import runwatch


@pytest.mark.parametrize("method", ["create_run", "create_job", "create_generation"])
def test_every_kind_takes_a_priority_locks_and_an_account(rw, method):
    made = getattr(rw, method)(priority=7, locks="volume:imagenet", account="auth0|123")
    assert (made.priority, made.locks, made.account) == (7, ("volume:imagenet",), "auth0|123")


def test_set_group_changes_only_what_it_is_given(rw):
    rw.set_group("g", max_parallel=8, budget_usd="50", size=200)
    limits = rw.set_group("g", max_parallel=0, clear="size").limits
    assert (limits.max_parallel, limits.budget_usd, limits.size) == (0, 50, 0)
    blocked = rw.create_job(group="g")
    assert (blocked.queue_reason, blocked.blocker.max_parallel) == ("max_parallel", 0)


@pytest.mark.parametrize("limit", [{"budget_usd": ""}, {"budget_usd": 0.1}, {"size": 0}])
def test_a_limit_that_would_be_lost_on_the_wire_is_refused(rw, limit):
    with pytest.raises(runwatch.InvalidField) as refusal:
        rw.set_group("g", **limit)
    assert [refusal.value.field] == list(limit)


def test_as_completed_waits_for_a_groups_size_until_it_is_closed(rw):
    rw.set_group("g", size=2)
    rw.cancel(rw.create_run(group="g").id)
    with pytest.raises(runwatch.NotDone, match="1 had ended"):
        list(rw.as_completed(group="g", timeout=0))
    assert rw.cancel_group("g", close=True).closed
    assert len(list(rw.as_completed(group="g"))) == 1
    with pytest.raises(runwatch.WrongState):
        rw.create_run(group="g")
    assert not rw.set_group("g", clear=["closed"]).done


def test_a_rerun_is_made_once_and_can_start_from_the_checkpoint(rw, other):
    rw.create_run(id="r", input=[1])
    rw.reporter("r").save_checkpoint({"step": 3})
    rw.reporter("r").fail("oom")
    again = rw.rerun("r", from_checkpoint=True)
    assert (again.rerun_of, rw.rerun("r").id, rw.get("r").rerun_as) == ("r", again.id, again.id)
    with other.claim() as claim:
        assert (claim.id, claim.input, claim.checkpoint) == (again.id, [1], {"step": 3})
