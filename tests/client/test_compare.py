"""`compare`, in both clients."""

import pytest

import runwatch
from runwatch import Spec
from runwatch._calls import compare


def ids(rows):
    return [row.operation.id for row in rows]


def test_members_are_ranked_with_their_inputs_and_summaries(rw, other, caplog):
    top = other.create_run(id="top")
    for id, losses in {"a": (3, 2), "b": (1, 4), "c": ()}.items():
        other.create_job(id=id, group="g", parent=top, input={"lr": id}, tags={"of": id})
        for step, loss in enumerate(losses):
            (job := other.reporter(id)).metrics(step=step, loss=loss)
            job.flush()
    other.cancel("b")
    best, *others = rw.compare(group="g", by="min:loss")
    assert (best.operation.input, ids(others)) == ({"lr": "b"}, ["a", "c"])
    summary = {"last": 4, "min": 1, "max": 4, "last_step": 1, "points": 2}
    assert best.to_dict()["metrics"] == {"loss": summary}
    with pytest.raises(TypeError):
        best.metrics["loss"] = None
    assert ids(rw.compare(parent=top, by="last:loss", descending=True, limit=2)) == ["b", "a"]
    assert ids(rw.compare(root="top", states="queued", kinds="job")) == ["a", "c"]
    assert ids(rw.compare(ids=["c", "a", "gone"], tags={"of": "c"})) == ["c"]
    for by in ("input: lr", "tag:of", "cost", "min:los", "result:x"):
        assert len(rw.compare(group="g", by=by)) == 3
    assert [record.args for record in caplog.records] == [("min:los",), ("result:x",)]
    for nothing in ({"ids": []}, {"group": "g", "limit": 0}, {"group": "g", "states": "failed"}):
        assert rw.compare(**nothing) == []
    for unknown in ("group", "parent", "root"):
        with pytest.raises(runwatch.NotFound, match="typo"):
            rw.compare(**{unknown: "typo"})
    for bad, cause in [
        ({}, "must name ids, a group"),
        ({"group": "g", "by": "loss"}, "min:NAME"),
        ({"group": "g", "by": 1}, "by is of type int"),
        ({"group": "g", "limit": -1}, "negative"),
    ]:
        with pytest.raises(runwatch.InvalidField, match=cause):
            rw.compare(**bad)


@pytest.mark.slow
def test_rows_beyond_the_first_answer_keep_their_order_while_the_work_changes(other, monkeypatch):
    # An answer has room for only a few of these, so the later calls are cut short too.
    padding, by_id = "x" * 900_000, compare._by_id
    other.create_batch(
        Spec.job(id=f"j{n}", group="g", input={"n": n, "padding": padding}) for n in range(12)
    )

    async def after_changes(*arguments):
        monkeypatch.setattr(compare, "_by_id", by_id)
        other.cancel("j1")
        other.cancel("j2")
        other.purge(ids="j2")
        other.create_job(id="j2", group="another")
        return await by_id(*arguments)

    monkeypatch.setattr(compare, "_by_id", after_changes)
    monkeypatch.setattr(compare, "_IDS_AT_ONCE", 6)
    rows = other.compare(group="g", by="input:n", descending=True, states="queued", limit=11)
    assert ids(rows) == [f"j{n}" for n in range(11, 0, -1) if n != 2]
    assert rows[-1].operation.state == "cancelled"
