"""Cancel, Decide and Rerun say whether they changed anything."""

import pytest

from runwatch import InvalidField, RequestIdReused
from tests.kinds.calls import claim
from tests.lifecycle import work as w


def test_only_the_call_that_took_effect_and_its_retries_read_as_changed(api):
    api.create("asks", run={"approval": {"key": "pay"}})
    approval = {"key": "pay", "decision": "DECISION_APPROVED"}
    for call, fields in ((api.Decide, approval), (api.Cancel, {}), (api.Rerun, {})):
        mine, theirs = (f"{who}-{api.get('asks').revision}" for who in ("mine", "theirs"))
        ids = mine, theirs, mine, theirs, ""
        answers = [call(id="asks", request_id=id, **fields) for id in ids]
        assert [answer.changed for answer in answers] == [True, False, True, False, False]
        assert len({answer.operation.revision for answer in answers}) == 1
    with pytest.raises(RequestIdReused):
        api.Cancel(id="asks", request_id=mine)


def test_cancelling_finished_work_changes_only_what_is_unfinished_below_it(api):
    api.BatchCreate(specs=[{"id": "top"}, {"id": "leaf", "parent_id": "top"}, {"id": "alone"}])
    claim(api, "leaf")
    for id in ("top", "alone"):
        api.report(id, w.SUCCEED)
    changes = [api.Cancel(id=id).changed for id in ("alone", "top", "top", "leaf")]
    assert changes == [False, True, False, False]
    assert api.get("leaf").cancel_requested


def test_a_rerun_takes_a_new_budget_and_shows_whether_it_has_a_checkpoint(api):
    for id, updates in {"saved": [w.CHECKPOINT], "unsaved": [], "afresh": [w.CHECKPOINT]}.items():
        assert not api.create(id, policy={"budget_usd": "1", "max_attempts": 2}).has_checkpoint
        stopped = api.report(id, *updates, w.spend("1"))
        assert (stopped.failure.code, stopped.has_checkpoint) == ("budget_reached", bool(updates))
    with pytest.raises(InvalidField, match=r"^budget_usd"):
        api.Rerun(id="saved", budget_usd="much")
    reruns = [
        api.Rerun(id="saved", from_checkpoint=True, budget_usd="5", request_id="r").operation,
        api.Rerun(id="unsaved", from_checkpoint=True).operation,
        api.Rerun(id="afresh").operation,
    ]
    shown = [(one.has_checkpoint, one.policy.budget_usd, one.policy.max_attempts) for one in reruns]
    assert shown == [(True, "5.000000", 2), (False, "1.000000", 2), (False, "1.000000", 2)]
    with pytest.raises(RequestIdReused):
        api.Rerun(id="saved", from_checkpoint=True, budget_usd="6", request_id="r")
    late = api.Rerun(id="saved", budget_usd="6")
    assert (late.changed, late.operation.policy.budget_usd) == (False, "5.000000")
