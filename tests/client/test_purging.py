"""Purging, and what waits and watches make of tombstones."""

import pytest

import runwatch
from runwatch import Spec
from runwatch._calls import waits


def test_a_purge_erases_what_has_finished_and_then_the_accounts_name(rw):
    rw.create_batch([Spec.run(id=id, account="c") for id in "ab"] + [Spec.run(id="kept")])
    rw.grant(1, account="c")
    rw.debit(1, account="c")
    rw.cancel("a")
    first = rw.purge(account="c")
    assert (first.purged, first.unfinished, first.account_renamed_to) == (1, 1, "")
    rw.cancel("b")
    renamed = rw.purge(account="c").account_renamed_to
    assert [balance.account for balance in rw.balances()] == [renamed] != ["c"]
    assert [found.id for found in rw.list()] == ["kept"]


def test_an_empty_value_never_widens_a_purge(rw):
    rw.cancel(rw.create_run(group="g", account="c").id)
    for asked in ({"group": "g", "account": ""}, {"group": "", "account": "c"}, {}):
        with pytest.raises(runwatch.InvalidField):
            rw.purge(**asked)
    assert rw.purge([], group="g").purged == 0
    assert len(list(rw.list())) == 1


@pytest.fixture
def behind(rw, monkeypatch):
    """Purges a run that had a result, and makes every wait start from before that."""
    start = rw.create_run(id="gone", group="theirs").revision
    rw.reporter("gone").succeed("secret")
    rw.purge("gone")
    follow = waits.follow

    def from_before(caller, request, *rest, **options):
        # A new watch of a purged id is refused; one that was open already gets the tombstones.
        request.filter.ClearField("ids")
        request.after_revision = start
        return follow(caller, request, *rest, **options)

    monkeypatch.setattr(waits, "follow", from_before)


@pytest.mark.usefixtures("behind")
def test_a_tombstone_is_watched_but_is_nobodys_result(rw):
    rw.cancel(rw.create_run(id="mine", group="g").id)
    (tombstone, *_) = rw.watch(group="g", timeout=0)
    assert (tombstone.purged, tombstone.operation.id, tombstone.operation.result) == (
        True,
        "gone",
        None,
    )
    assert [found.id for found in rw.as_completed(group="g")] == ["mine"]
    with pytest.raises(runwatch.NotFound, match="gone has been purged"):
        rw.result("gone")
