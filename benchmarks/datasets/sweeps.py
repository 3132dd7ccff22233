"""Two groups of `count` finished jobs, whose members have 1,000 points each and 10.

Appending ten million points would take many minutes. So one member in a hundred gets its points
through Append, and each of the others gets a copy of all the rows that this made for one of those.
"""

import math

from benchmarks.filling import batches
from runwatch_server.features.output import tables

LONG, SHORT = "long", "short"
POINTS = {LONG: 1000, SHORT: 10}
METRIC = "loss"


def id_of(group, number):
    return f"{group}-{number}"


def ranking(group, count):
    """The ids by their lowest loss, which is also the order of their learning rates."""
    return [id_of(group, n) for n in sorted(range(count), key=lambda n: _rate(n, count))]


def _originals(count):
    return max(2, count // 100)


def _rate(number, count):
    return 1 / (2 + number % _originals(count))


async def fill(filler, count):
    ran = [{"start": {}}, {"spend": {"cost_usd": "0.04"}}]
    for group, points in POINTS.items():
        for numbers in batches(count):
            await filler.create([_spec(group, n, count) for n in numbers])
            await filler.report([{"id": id_of(group, n), "updates": ran} for n in numbers])
        for number in range(_originals(count)):
            floor = _rate(number, count)
            curve = [
                {"name": METRIC, "step": step, "value": floor + math.exp(-5 * step / points)}
                for step in range(points)
            ]
            await filler.call("Append", id=id_of(group, number), points=curve)
        for numbers in batches(count):
            ended = [{"exit": {"exit_code": 0}}]
            await filler.report([{"id": id_of(group, n), "updates": ended} for n in numbers])
    with filler.database.engine.begin() as connection:
        _copy_output(connection, count)


def _spec(group, number, count):
    input = {"learning_rate": _rate(number, count), "seed": number, "epochs": 10}
    spec = {"id": id_of(group, number), "name": "train", "group_id": group, "job": {}}
    return spec | {"input": {"struct_value": input}}


def _copy_output(connection, count):
    seqs = dict(connection.exec_driver_sql("SELECT id, seq FROM operations").all())
    originals = _originals(count)
    copies = [
        (seqs[id_of(group, n)], seqs[id_of(group, n % originals)])
        for group in POINTS
        for n in range(originals, count)
    ]
    for table in (tables.outputs, tables.series, tables.points):
        rest = ", ".join(f'"{column.name}"' for column in table.columns if column.name != "seq")
        select = f"SELECT ?, {rest} FROM {table.name} WHERE seq = ?"
        connection.exec_driver_sql(f"INSERT INTO {table.name} (seq, {rest}) {select}", copies)
