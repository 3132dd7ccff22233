"""Reads series of metrics, and thins long ones by their summaries."""

from collections.abc import Iterable, Iterator, Set
from functools import reduce
from itertools import pairwise

from sqlalchemy import select

from runwatch.v1.output_service_pb2 import GetMetricsResponse, Point
from runwatch_server.common.selection import Key
from runwatch_server.features.output import summaries
from runwatch_server.features.output.summaries import FAN_OUT, LEVELS, Summary
from runwatch_server.features.output.tables import points, series
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.store import PausingRead
from runwatch_server.sql.prepared import Given, Prepared, having

# So many points, in all series together, fit into one message.
_ANSWERED_POINTS = 50_000

_kept = select(series.c.name).where(*having(series, "seq"), series.c.start < series.c.stop)
_NAMES = Prepared(_kept)
_SERIES = Prepared(
    _kept.with_only_columns(*series.c["id", "start", "stop"]).where(*having(series, "name"))
)
_places = Given("places")
_level_asked, _number_asked = _places.number(0), _places.number(1)
# Every place has a point. With a join or an equality, both planners may scan all the operation's
# points for each place; this order can come only from `points_by_number`.
_data_there = (
    select(points.c.data)
    .where(*having(points, "series", "seq"), points.c.level == _level_asked)
    .where(points.c.number >= _number_asked)
    .order_by(points.c.number)
    .limit(1)
    .correlate(_places.table)
    .scalar_subquery()
)
_AT_PLACES = Prepared(select(_level_asked, _number_asked, _data_there).select_from(_places.table))


class Metrics(PausingRead):
    """Reads one series in each slice."""

    def __init__(self, key: Key, names: Set[str], max_points: int) -> None:
        self.response = GetMetricsResponse()
        self._key, self._wanted, self._max_points = key, names, max_points

    def _work(self) -> Iterator[None]:
        seq = queries.read_seq(self._session, self._key)
        stored = {name for (name,) in self._session.read(_NAMES, seq=seq)}
        names = sorted(stored & self._wanted if self._wanted else stored)
        for place, name in enumerate(names):
            if place:
                yield
            self._add(seq, name, min(self._max_points, _ANSWERED_POINTS // len(names)))

    def _add(self, seq: int, name: str, max_points: int) -> None:
        # There is no row if the series has been dropped since the first slice.
        for id, start, stop in self._session.read(_SERIES, seq=seq, name=name):
            numbers: Iterable[int] = range(start, stop)
            if stop - start > max_points:
                places = list(summaries.cover(start, stop, _level(stop - start, max_points)))
                parts = list(map(_summary, places, self._read(seq, id, places)))
                edges = self._edges_of_attempts(seq, id, start, stop - 1)
                # The ends, the extremes and a NaN need five points, which come first.
                edges = edges if len(edges) <= min(max_points // 2, max_points - 5) else set()
                numbers = sorted(edges | _thin(parts, start, stop, max_points - len(edges)))
            chosen = map(Point.FromString, self._read(seq, id, [(0, n) for n in numbers]))
            self.response.series.add(name=name, points=chosen, total_points=stop - start)

    def _edges_of_attempts(self, seq: int, id: int, first: int, last: int) -> set[int]:
        """Finds, by bisection, the neighbouring points that are of different attempts."""
        attempts: dict[int, int] = {}
        unknown = {first, last}
        while unknown:
            stored = self._read(seq, id, [(0, number) for number in unknown])
            attempts.update(
                zip(unknown, (Point.FromString(d).attempt for d in stored), strict=True)
            )
            spans = [(a, b) for a, b in pairwise(sorted(attempts)) if attempts[a] != attempts[b]]
            unknown = {(a + b) // 2 for a, b in spans if b - a > 1}
        return {number for span in spans for number in span}

    def _read(self, seq: int, id: int, places: list[tuple[int, int]]) -> list[bytes]:
        rows = self._session.read(_AT_PLACES, seq=seq, series=id, places=places)
        found = {(level, number): data for level, number, data in rows}
        return [found[place] for place in places]


def _level(count: int, max_points: int) -> int:
    """The highest level that still has a summary for each pair of points to be shown."""
    fine_enough = (n for n in range(LEVELS + 1) if count // FAN_OUT**n >= max_points // 2)
    return max(fine_enough)


def _summary(place: tuple[int, int], data: bytes) -> Summary:
    level, number = place
    if level:
        return summaries.unpack(data)[0]
    return Summary.of_point(0, number, Point.FromString(data).value)


def _thin(parts: list[Summary], start: int, stop: int, max_points: int) -> set[int]:
    """Chooses the ends, and of each stretch between them its lowest, highest and first NaN."""
    each = 3 if any(part.first_nan_at >= 0 for part in parts) else 2
    count = max(1, min(len(parts), (max_points - 2) // each))
    chosen = [stop - 1, start]
    for n in range(count):
        whole = reduce(
            Summary.followed_by, parts[n * len(parts) // count : (n + 1) * len(parts) // count]
        )
        chosen += [whole.low_at, whole.high_at, whole.first_nan_at]
    return set([number for number in dict.fromkeys(chosen) if number >= 0][:max_points])
