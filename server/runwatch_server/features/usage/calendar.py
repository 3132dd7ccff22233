"""Days and months in a time zone, for times in microseconds."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from runwatch.shared.errors import invalid
from runwatch_server.common.formatting import quoted
from runwatch_server.common.times import DAY, EARLIEST, LATEST

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Calendar:
    """A day is numbered from 1 January 1970."""

    def __init__(self, zone: str, field: str) -> None:
        """The first use of a zone's name reads the list of zones from the disk."""
        name = zone.strip().lower().replace(" ", "_")
        if name not in ("", "utc") and name not in _zones():
            raise invalid(field, f"is {quoted(zone)}; use an IANA name such as Europe/Paris")
        self._zone = UTC if name in ("", "utc") else ZoneInfo(_zones()[name])

    def offset(self, at: int) -> int:
        moment = _EPOCH + min(max(at, EARLIEST + DAY), LATEST - DAY) * _MICROSECOND
        return (moment.astimezone(self._zone).utcoffset() or timedelta()) // _MICROSECOND

    def day(self, at: int) -> int:
        return (at + self.offset(at)) // DAY

    def split(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Yields each day that a stretch of time touches, with the microseconds spent in it."""
        while start < stop:
            offset = self.offset(start)
            day = (start + offset) // DAY
            end = min(stop, (day + 1) * DAY - offset)
            if self.offset(end - 1) != offset:
                end = self._change_within(start, end)
            yield day, end - start
            start = end

    def offsets(self, start: int, stop: int) -> list[tuple[int, int]]:
        """Returns each offset that holds within a stretch, with the time from which it does."""
        found = [(start, self.offset(start))]
        for at in range(start, stop, DAY):
            if (offset := self.offset(at + DAY)) != found[-1][1]:
                found.append((self._change_within(at, at + DAY + 1), offset))
        return found

    def _change_within(self, start: int, stop: int) -> int:
        first = self.offset(start)
        return start + bisect_left(
            range(start, stop), True, key=lambda at: self.offset(at) != first
        )


def date_of(day: int) -> str:
    ordinal = min(max(_EPOCH.toordinal() + day, 1), date.max.toordinal())
    return date.fromordinal(ordinal).isoformat()


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}
