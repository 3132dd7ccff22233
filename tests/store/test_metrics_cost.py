"""A chart or a comparison costs the same, however many other points and operations there are."""

from types import SimpleNamespace

from runwatch.v1.output_service_pb2 import Point
from runwatch_server.common.selection import Key, Scope, Selection
from runwatch_server.common.times import Now
from runwatch_server.features.output.compare import Ranking
from runwatch_server.features.output.metrics import Metrics
from runwatch_server.features.output.order import Order
from runwatch_server.features.output.part import Capacity
from runwatch_server.features.output.writes import AppendOutput
from runwatch_server.features.registry import PARTS
from runwatch_server.settings import Tuning
from tests.store.transactions import create_many, run, steps

HOME = Scope("w", "e")
KEY = Key(*HOME, "train")
CAPACITY = Capacity(1000, Tuning.kept_points, Tuning.series)


def append(session, name, count):
    points = [Point(name=name, step=step, value=step % 7) for step in range(count)]
    run(session, AppendOutput(KEY, "", [], points, None, CAPACITY))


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


def rank(order_by):
    clock = SimpleNamespace(read=lambda: Now(0))
    store = SimpleNamespace(clock=clock, parts=PARTS, view=PARTS.gatekeeper.view_all)
    group = Selection(frozenset({HOME.workspace}), frozenset({HOME.environment}), group_id="sweep")
    return Ranking(store, HOME, group, Order.parse(order_by, False), 10)


def test_a_comparison_leaves_out_other_work_that_took_a_members_id_meanwhile(session):
    create_many(session, HOME, [{"id": id, "group_id": "sweep"} for id in "ab"])
    ranking = rank("input:lr")
    ranking.step(session)
    session.send("UPDATE operations SET seq = 99, group_id = 'another' WHERE id = 'a'")
    while not ranking.step(session):
        pass
    assert [row.operation.id for row in ranking.response.rows] == ["b"]


def test_a_comparison_reads_no_point_and_no_other_operations_series(session):
    def compare(_):
        for order_by in ("min:loss", "cost", "input:lr"):
            ranking = rank(order_by)
            while not ranking.step(session):
                pass
            assert ranking.response.rows[0].metrics["loss"].points

    def add_others(ids):
        create_many(session, HOME, [{"id": id} for id in ids])
        many = [Point(name=name) for name in ("loss", *map(str, range(99)))]
        for id in ids[:20]:
            run(session, AppendOutput(Key(*HOME, id), "", [], many, None, CAPACITY))

    create_many(session, HOME, [{"id": KEY.id, "group_id": "sweep"}])
    append(session, "loss", 3)
    add_others(["first"])
    few = max(steps(session, compare) for _ in range(4))
    append(session, "loss", 1000)
    add_others([f"other-{n}" for n in range(1000)])
    assert steps(session, compare) <= 2 * few
