"""Each series gets a summary of the points that it still has, and each output its last step."""

import math

import sqlalchemy as sa
from alembic import op

from runwatch.v1.output_service_pb2 import MetricSummary, Point
from runwatch_server.features.output import summaries
from runwatch_server.migrations.schema import add_column

_SERIES = sa.text(
    "SELECT seq, name, id, start, stop FROM series WHERE (seq, name) > (:seq, :name) "
    "ORDER BY seq, name LIMIT 1000"
)
# As in features/output/metrics.py, this order keeps both planners to the right index.
_AT_PLACE = sa.text(
    "SELECT position, data FROM points WHERE series = :id AND seq = :seq AND level = :level "
    "AND number >= :number ORDER BY number LIMIT 1"
)
_SET_OVERALL = sa.text("UPDATE series SET overall = :overall WHERE seq = :seq AND name = :name")
_SET_STEP = sa.text("UPDATE outputs SET last_step = :step WHERE seq = :seq")


def upgrade() -> None:
    add_column("outputs", "last_step", sa.BigInteger, "-1")
    op.add_column("series", sa.Column("overall", sa.LargeBinary))
    # Retention deletes an operation's series in slices, and may have been in the middle of that.
    op.execute("DELETE FROM series WHERE seq IN (SELECT seq FROM outputs WHERE points = 0)")
    connection, seq, name = op.get_bind(), 0, ""
    latest = 0, 0
    while rows := connection.execute(_SERIES, {"seq": seq, "name": name}).all():
        for seq, name, id, start, stop in rows:
            position, overall = _summarise(seq, id, start, stop)
            values = {"seq": seq, "name": name, "overall": overall.SerializeToString()}
            connection.execute(_SET_OVERALL, values)
            if (seq, position) > latest:
                latest = seq, position
                connection.execute(_SET_STEP, {"seq": seq, "step": overall.last_step})


def _summarise(seq: int, id: int, start: int, stop: int) -> tuple[int, MetricSummary]:
    """Also returns the position of the last point."""
    extremes = []
    for level, number in [*summaries.cover(start, stop - 1, summaries.LEVELS), (0, stop - 1)]:
        place = {"seq": seq, "id": id, "level": level, "number": number}
        position, data = op.get_bind().execute(_AT_PLACE, place).one()
        if not level:
            point = Point.FromString(bytes(data))
            extremes += [] if math.isnan(point.value) else [point.value]
        elif (summary := summaries.unpack(data)[0]).low_at >= 0:
            extremes += [summary.low, summary.high]
    low, high = min(extremes, default=math.nan), max(extremes, default=math.nan)
    return position, MetricSummary(
        last=point.value, min=low, max=high, last_step=point.step, points=stop
    )
