"""Appends points to series of metrics, and drops their oldest."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import bindparam, func, select

from runwatch.shared.errors import too_much
from runwatch.v1.output_service_pb2 import MetricSummary, Point
from runwatch_server.features.output import summaries
from runwatch_server.features.output.summaries import Summary
from runwatch_server.features.output.tables import points, series
from runwatch_server.sql.prepared import Prepared, among, having, insert_into, unindexed, update_by
from runwatch_server.sql.session import Session


@dataclass(slots=True)
class Series:
    seq: int
    name: str
    # The position of the first point that it ever had.
    id: int
    start: int = 0
    stop: int = 0
    partials: bytes = b""
    overall: bytes = MetricSummary(min=math.nan, max=math.nan).SerializeToString()


_NAMED = Prepared(select(series).where(*having(series, "seq"), among(series.c.name, "names")))
_INSERT_SERIES = insert_into(series)
_UPDATE_SERIES = update_by(series, ["stop", "partials", "overall"])
_oldest = (
    select(*points.c["position", "series", "number"])
    .where(*having(points, "seq"), unindexed(points.c.level) == 0)
    .order_by(points.c.position)
    .limit(bindparam("count"))
    .subquery()
)
_OLDEST = Prepared(
    select(_oldest.c.series, func.max(_oldest.c.number), func.max(_oldest.c.position)).group_by(
        _oldest.c.series
    )
)
_NAMES = Prepared(select(*series.c["id", "name"]).where(*having(series, "seq")))
_SET_START = update_by(series, ["start"])
_DELETE_POINTS = Prepared(
    points.delete().where(*having(points, "seq"), points.c.position <= bindparam("through"))
)


def read_series(
    session: Session, seq: int, names: set[str], existing: int, most: int
) -> dict[str, Series]:
    """Returns those of the series that exist, or refuses if the others would be too many."""
    rows = session.read(_NAMED, seq=seq, names=list(names)) if existing and names else []
    if names and existing + len(names) - len(rows) > most:
        raise too_much("points", f"would give the operation over {most} series")
    return {row[1]: Series(*row) for row in rows}


def append(
    session: Session, seq: int, known: dict[str, Series], position: int, new: Sequence[Point]
) -> int:
    """Stores points at the positions after `position`. Returns how many series they begin."""
    begun: dict[str, Series] = {}
    for place, point in enumerate(new, position + 1):
        if point.name not in known and point.name not in begun:
            begun[point.name] = Series(seq, point.name, place)
    every = known | begun
    partials = {name: summaries.unpack(one.partials) for name, one in every.items()}
    overall = {name: MetricSummary.FromString(one.overall) for name, one in every.items()}
    for place, point in enumerate(new, position + 1):
        name, point.name = point.name, ""
        _include(overall[name], point)
        one = every[name]
        row = {"seq": seq, "level": 0, "position": place, "series": one.id, "number": one.stop}
        session.insert(points, row | {"data": point.SerializeToString()})
        first = Summary.of_point(place, one.stop, point.value)
        for level, number, full in summaries.extend(partials[name], one.stop, first):
            above = {"level": level, "position": full.position, "number": number}
            session.insert(points, row | above | {"data": summaries.pack([full])})
        one.stop += 1
    for statement, changed in ((_UPDATE_SERIES, known), (_INSERT_SERIES, begun)):
        for name, one in changed.items():
            one.partials = summaries.pack(partials[name])
            one.overall = overall[name].SerializeToString()
        session.write_many(statement, [asdict(one) for one in changed.values()])
    return len(begun)


def _include(overall: MetricSummary, point: Point) -> None:
    overall.last, overall.last_step = point.value, point.step
    overall.points += 1
    if point.value < overall.min or math.isnan(overall.min):
        overall.min = point.value
    if point.value > overall.max or math.isnan(overall.max):
        overall.max = point.value


def drop_oldest(session: Session, seq: int, count: int) -> None:
    oldest = session.ask(_OLDEST, seq=seq, count=count)
    names: dict[int, str] = dict(session.read(_NAMES, seq=seq))
    starts = [{"seq": seq, "name": names[id], "start": n + 1} for id, n, _ in oldest.rows]
    session.write_many(_SET_START, starts)
    session.write(_DELETE_POINTS, seq=seq, through=max(row[2] for row in oldest.rows))
