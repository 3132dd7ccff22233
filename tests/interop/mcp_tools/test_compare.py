"""compare_jobs."""

import math

import pytest

from runwatch import Spec

pytestmark = pytest.mark.slow


def report(rw, id, **metrics):
    (job := rw.reporter(id)).metrics(metrics)
    job.flush()


def test_the_best_few_come_with_what_differs_in_the_group_that_the_agent_can_see(connect, shop):
    alice = connect("--account", "alice")
    ids = []
    for key, (size, loss) in enumerate([(8, 0.5), (8, 0.2), (64, math.inf)]):
        order = {"name": "train", "group_id": "g", "input": {"lr": key, "size": size, "epochs": 3}}
        ids.append(alice.call("submit_job", idempotency_key=str(key), **order)["id"])
        report(shop, ids[-1], loss=loss)
    for group in ("g", shop.get(ids[0]).group_id):
        report(shop, shop.create_job(group=group, account="bob", input={"x": 1}).id, loss=0, his=1)
    answer = alice.call("compare_jobs", group_id="g", by="MIN:loss", limit=2)
    assert (answer["total"], [row["id"] for row in answer["rows"]]) == (3, [ids[1], ids[0]])
    assert answer["rows"][0] == {
        "id": ids[1],
        "min:loss": 0.2,
        "input:lr": 1,
        "input:size": 8,
        "status": "queued",
        "cost_usd": "0.000000",
    }
    worst = alice.call("compare_jobs", group_id="g", by="max:loss", descending=True)["rows"][0]
    assert worst["max:loss"] == "Infinity"
    for by, cause in {"min:his": "they have min:loss. ", "loss": "by is 'loss'; it must"}.items():
        assert cause in alice.refusal("compare_jobs", group_id="g", by=by)
    assert "NOT_FOUND" in alice.refusal("compare_jobs", group_id="typo", by="cost")

    shop.create_batch(
        Spec.job(group="wide", account="alice", input={f"k{k}": f"{n}" * 999 for k in range(50)})
        for n in range(20)
    )
    answer = alice.short("compare_jobs", group_id="wide", by="input:k9", limit=20)
    assert [row["input:k9"][-1] for row in answer["rows"]] == ["…"] * 20
    assert "did not fit" in answer["hint"]
