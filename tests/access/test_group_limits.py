"""Setting a group up takes `submit`. Undoing a limit or stopping members takes `cancel` too."""

import pytest

from runwatch.shared.errors import NotAllowed
from runwatch_server import admin
from tests.lifecycle import work as w
from tests.support.api import Api


@pytest.mark.slow
def test_a_token_that_only_submits_cannot_undo_a_limit_or_stop_members(db, start_server):
    tokens = [
        admin.create_token(db, *made) for made in (("ci", [], [], ["submit"]), ("ops", [], [], []))
    ]
    address = start_server(db=db).address
    with Api(address, token=tokens[0]) as ci, Api(address, token=tokens[1]) as ops:
        for group in ("capped", "open"):
            ops.report(ops.create(group, group_id=group).id, w.spend("1"))
        limits = {"budget_usd": "5", "max_parallel": 2}
        first = ci.SetGroup(group_id="capped", limits=limits).group
        assert (first.changed_by, first.HasField("changed_at")) == ("ci", True)
        assert ops.SetGroup(group_id="capped", limits=limits).group == first
        ci.SetGroup(group_id="held", limits={"paused": True})
        for group in ("held", "closed"):
            ci.create(group_id=group)
        assert ops.CancelGroup(group_id="closed", close=True).group.changed_by == "ops"

        forceful = [
            {"group_id": "capped", "limits": {"budget_usd": "0"}},
            {"group_id": "capped", "limits": {"max_parallel": 50}},
            {"group_id": "capped", "clear": ["budget_usd"]},
            {"group_id": "capped", "limits": {"paused": True}},
            {"group_id": "held", "limits": {"paused": False}},
            {"group_id": "open", "limits": {"budget_usd": "1"}},
            {"group_id": "closed", "clear": ["closed"]},
        ]
        for request in forceful:
            before = ci.GetGroup(group_id=request["group_id"])
            with pytest.raises(NotAllowed, match="the permission cancel"):
                ci.SetGroup(**request)
            assert ci.GetGroup(group_id=request["group_id"]) == before
        assert not ci.list(done=True, ids=["capped", "open"])
        assert ci.SetGroup(group_id="capped", limits=limits | {"size": 3}).group.limits.size == 3
        assert {ops.SetGroup(**request).group.changed_by for request in forceful} == {"ops"}
