"""Compare ranks members by what they reported, were given or cost."""

import math

import pytest
from google.protobuf.json_format import ParseDict
from google.protobuf.struct_pb2 import Value

from runwatch.shared.errors import InvalidField, LimitExceeded
from tests.support.api import Api
from tests.support.servers import eventually

SWEEP = {"group_id": "sweep"}


def value(plain):
    return ParseDict(plain, Value())


def ranked(api, order_by, **fields):
    rows = api.Compare(filter=SWEEP, order_by=order_by, **fields).rows
    return "".join(row.operation.id for row in rows)


def test_members_are_ranked_with_missing_values_last_either_way(api):
    members = {
        "d": ([0.9, 0.2, 0.7], {"opt": {"lr": 0.1}, "a.b": "y"}, "10"),
        "c": ([math.nan], {"opt": {"lr": "auto"}}, "9"),
        "b": ([math.nan, 0.4, math.inf, math.nan], {"opt": {"lr": 0.02}, "a.b": "x"}, "0.5"),
        "a": ([], 7, "0"),
        "e": ([0.4], {"opt": {"lr": [1]}}, "0"),
    }
    for id, (losses, input, cost) in members.items():
        api.create(id, input=value(input), tags={"rate": cost} if losses else {}, **SWEEP)
        points = [{"name": "val:loss", "step": 9 - n, "value": v} for n, v in enumerate(losses)]
        api.Append(id=id, points=[{"name": "other"}, *points])
        if cost != "0":
            ending = {"succeed": {"result": value({"score": len(losses)})}}
            api.report(id, {"start": {}}, {"spend": {"cost_usd": cost}}, ending)
    api.create("child", parent_id="e")
    api.report("child", {"spend": {"cost_usd": "0.7"}})
    api.report("c", {"spend": {"add_usd": "2"}})
    orders = {
        "": ("dcbae", "eabcd"),
        " MIN: val:loss ": ("dbeca", "bedca"),
        "max:val:loss": ("edbca", "bdeca"),
        "last:val:loss": ("edcba", "decba"),
        "last:unknown": ("dcbae", "dcbae"),
        "result:score": ("cdbae", "bdcae"),
        "input:opt.lr": ("bdcae", "dbcae"),
        "input:a.b": ("bdcae", "dbcae"),
        "input": ("adcbe", "adcbe"),
        "cost": ("abedc", "cdeba"),
        "tag:rate": ("ebcda", "dcbea"),
        "state": ("aedcb", "dcbae"),
        "id": ("abcde", "edcba"),
    }
    assert {by: (ranked(api, by), ranked(api, by, descending=True)) for by in orders} == orders
    api.report("e", {"start": {}})
    eventually(lambda: ranked(api, "duration", descending=True)[::4] == "ea")

    best = api.Compare(filter=SWEEP, order_by="min:val:loss", limit=2)
    assert (best.total, len(best.rows), best.remaining_ids) == (5, 2, [])
    assert best.rows[0].operation.input == value(members["d"][1])
    summary = best.rows[1].metrics["val:loss"]
    assert (str(summary.last), summary.min, summary.max) == ("nan", 0.4, math.inf)
    assert (summary.last_step, summary.points) == (6, 4)


def test_numbers_in_text_are_ranked_as_numbers_and_names_may_end_in_spaces(api):
    # The Python client stores a Decimal, NaN and the infinities of a result like this.
    scores = {"a": "10.5", "b": "NaN", "c": "9.25", "d": "Infinity", "e": 3, "f": "none"}
    for place, (id, score) in enumerate(scores.items()):
        api.create(id, input=value({"score": score}), **SWEEP)
        api.Append(id=id, points=[{"name": " loss", "value": -place}, {"name": "loss"}])
        api.report(id, {"succeed": {"result": value(score)}})
    assert ranked(api, "input: score") == "ecadfb"
    assert ranked(api, "result", descending=True) == "dacefb"
    assert ranked(api, "min: loss") == "fedcba"


def test_what_does_not_fit_is_listed_in_order_and_trees_are_compared_too(api):
    api.create("top")
    for n in range(5):
        api.create(f"c{n}", parent_id="top", input=value({"n": -n, "text": "x" * 200_000}))
    first = api.Compare(filter={"parent_id": "top"}, order_by="input:n", limit=4)
    assert [row.operation.id for row in first.rows] == ["c4", "c3"]
    assert (first.remaining_ids, first.total) == (["c2", "c1"], 5)
    assert api.Compare(filter={"root_id": "top"}, limit=1).total == 6


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"filter": {"names": ["train"]}}, "must name ids, a group, a parent or a root"),
        ({"filter": SWEEP, "order_by": "loss"}, "must be last:NAME, min:NAME"),
        ({"filter": SWEEP, "order_by": "min:"}, "must be last:NAME, min:NAME"),
        ({"filter": SWEEP, "order_by": "cost:gpu"}, "must be last:NAME, min:NAME"),
        ({"filter": SWEEP, "limit": -1}, "must not be negative"),
        ({"filter": SWEEP, "scope": {"environment": "*"}}, r"may be \* only in"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(api, request_, message):
    with pytest.raises(InvalidField, match=message):
        api.Compare(**request_)


@pytest.mark.slow
def test_summaries_outlast_the_points_and_10000_members_fit_but_no_more(start_server):
    with Api(start_server("--keep-output", "1s").address) as api:
        api.create("a", **SWEEP)
        api.Append(id="a", points=[{"name": "loss", "value": 0.2}])
        api.report("a", {"succeed": {}})
        large = value("x" * 1_040_000)
        api.create("large", input=large, **SWEEP)
        api.Append(id="large", points=[{"name": f"{n:😀<256}"} for n in range(256)])
        url = "s3://" + "x" * 2000
        artifacts = [{"artifact": {"name": f"{n:0256}", "url": url}} for n in range(256)]
        api.report("large", *artifacts, {"succeed": {"result": large}})
        for first in range(2, 10_000, 1000):
            numbers = range(first, min(first + 1000, 10_000))
            api.BatchCreate(specs=[{"id": f"{n:0128}", **SWEEP} for n in numbers])
        eventually(lambda: not api.GetMetrics(id="a").series)
        answer = api.Compare(filter=SWEEP, order_by="min:loss")
        assert answer.rows[0].metrics["loss"].min == 0.2
        assert len(answer.rows) + len(answer.remaining_ids) == answer.total == 10_000
        # The largest row and all those ids would not fit into one message.
        answer = api.Compare(filter=SWEEP, order_by="result")
        assert (answer.rows, answer.remaining_ids[0]) == ([], "large")
        api.create(**SWEEP)
        with pytest.raises(LimitExceeded, match="over 10,000"):
            api.Compare(filter=SWEEP)
