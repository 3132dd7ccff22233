"""A series comes back whole, or thinned without losing what a chart must show."""

import math
import random

import pytest

from runwatch.shared.errors import InvalidField, LimitExceeded
from tests.support.altered import tuned
from tests.support.api import Api


def plot(api, name, values, first=0):
    points = [{"name": name, "step": n, "value": value} for n, value in enumerate(values, first)]
    for start in range(0, len(points), 3001):
        api.Append(id="op", points=points[start : start + 3001])


def charts(api, **fields):
    return {one.name: one for one in api.GetMetrics(id="op", **fields).series}


def test_a_short_series_comes_back_whole_with_nan_and_infinities(api):
    api.create("op")
    plot(api, "loss", [0.5, math.nan, math.inf, -math.inf])
    plot(api, "acc", [1])
    assert list(charts(api)) == ["acc", "loss"]
    (loss,) = charts(api, names=["loss", "unknown"]).values()
    assert [(p.step, str(p.value), p.attempt) for p in loss.points] == [
        (0, "0.5", 1),
        (1, "nan", 1),
        (2, "inf", 1),
        (3, "-inf", 1),
    ]
    assert loss.total_points == 4


@pytest.mark.parametrize(("count", "max_points"), [(11, 10), (700, 5), (7000, 100), (7000, 0)])
def test_a_thinned_series_keeps_its_ends_its_extremes_and_its_nan(api, count, max_points):
    api.create("op")
    chance = random.Random(count)
    values = [chance.random() for _ in range(count)]
    low, high, nan = chance.sample(range(1, count - 1), 3)
    values[low], values[high], values[nan] = -9, 9, math.nan
    plot(api, "loss", values)
    found = charts(api, max_points=max_points)["loss"]
    steps = [point.step for point in found.points]
    assert steps == sorted(set(steps))
    assert {0, count - 1, low, high, nan} <= set(steps)
    assert (max_points or 1000) / 2 <= len(steps) <= (max_points or 1000)
    assert [str(point.value) for point in found.points] == [str(float(values[n])) for n in steps]
    assert found.total_points == count


def test_a_257th_series_is_refused_and_adds_nothing(api):
    api.create("op")
    api.Append(id="op", points=[{"name": f"m{n}"} for n in range(256)])
    with pytest.raises(LimitExceeded, match="256 series"):
        api.Append(id="op", chunks=[{"text": "a"}], points=[{"name": "m0"}, {"name": "more"}])
    assert api.Append(id="op", points=[{"name": "m0"}]).position == 257


@pytest.mark.slow
def test_the_oldest_points_go_first_and_their_summaries_stay(start_server, db):
    small = tuned(kept_points=1000, series=3)
    with Api(start_server(db=db, command=small).address) as api:
        api.create("op")
        plot(api, "early", [1] * 10)
        for first in range(0, 3330, 333):
            plot(api, "loss", [-step for step in range(first, first + 333)], first)
        plot(api, "late", [1])
        found = charts(api, max_points=20)
        assert {name: one.total_points for name, one in found.items()} == {"late": 1, "loss": 999}
        steps = [point.step for point in found["loss"].points]
        assert (steps[0], steps[-1]) == (2331, 3329)
        kept = [p.step for r in api.ReadOutput(id="op", with_points=True) for p in r.points]
        assert kept == [*range(2331, 3330), 0]
        (row,) = api.Compare(filter={"ids": ["op"]}).rows
        assert {name: (one.max, one.points) for name, one in row.metrics.items()} == {
            "early": (1, 10),
            "loss": (0, 3330),
            "late": (1, 1),
        }
        plot(api, "early", [2, 5, 3, 4, 4, 4, 4, 4, 4])
        assert [point.value for point in charts(api, max_points=4)["early"].points] == [2, 5, 4]


def test_steps_count_on_from_the_previous_point_and_thinning_keeps_each_attempts_ends(api):
    api.create("op", policy={"max_attempts": 3, "retry_delay": {}})
    chance = random.Random(0)
    for count in (701, 3, 500):
        token = api.Claim(wait_seconds=10).claim_token
        points = [{"name": "loss", "value": chance.random(), "advance": 1} for _ in range(count)]
        points.append({"name": "acc", "advance": 0})
        for _ in range(2):
            api.Append(id="op", claim_token=token, points=points, request_id=str(count))
        api.report("op", {"fail": {"code": "x", "retryable": True}}, claim_token=token)
    found = charts(api, max_points=20)
    assert [point.step for point in found["acc"].points] == [700, 703, 1203]
    ends = {(1, 0), (1, 700), (2, 701), (2, 703), (3, 704), (3, 1203)}
    assert ends <= {(point.attempt, point.step) for point in found["loss"].points}
    assert len(found["loss"].points) <= 20
    values = [point.value for point in charts(api)["loss"].points]
    for max_points in (5, 8, 9):
        few = {point.value for point in charts(api, max_points=max_points)["loss"].points}
        assert {min(values), max(values)} <= few
    with pytest.raises(InvalidField, match=r"points\[0\].advance"):
        api.Append(id="op", points=[{"name": "loss", "step": 1, "advance": 1}])
