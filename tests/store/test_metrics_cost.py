"""A chart costs what its own points cost, however many others the operation has."""

from runwatch.v1.output_service_pb2 import Point
from runwatch_server.common.selection import Key, Scope
from runwatch_server.features.output.metrics import Metrics
from runwatch_server.features.output.part import Capacity
from runwatch_server.features.output.writes import AppendOutput
from runwatch_server.settings import Tuning
from tests.store.transactions import create_many, run, steps

HOME = Scope("w", "e")
KEY = Key(*HOME, "train")


def append(session, name, count):
    points = [Point(name=name, step=step, value=step % 7) for step in range(count)]
    run(
        session,
        AppendOutput(KEY, "", [], points, None, Capacity(1000, Tuning.kept_points, Tuning.series)),
    )


def test_a_chart_passes_over_no_point_that_it_does_not_need(session):
    def chart(_):
        read = Metrics(KEY, {"loss"}, 20)
        while not read.step(session):
            pass
        assert read.response.series[0].points

    create_many(session, HOME, [{"id": KEY.id}])
    append(session, "loss", 3)
    # PostgreSQL settles on a plan during a statement's first runs, here while the table is tiny.
    for _ in range(6):
        steps(session, chart)
    append(session, "loss", 97)
    few = steps(session, chart)
    append(session, "loss", 1500)
    append(session, "other", 1500)
    assert steps(session, chart) <= 2 * few
