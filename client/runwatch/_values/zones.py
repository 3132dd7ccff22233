"""Time zones by name, and the moments at which their days begin."""

from datetime import UTC, date, datetime, time, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from runwatch.shared.errors import invalid


def read_zone(name: str, field: str) -> tzinfo:
    """Finds a zone by its IANA name, in any letter case. No name means UTC."""
    key = name.strip().lower().replace(" ", "_")
    if key in ("", "utc"):
        return UTC
    if key not in _names():
        raise invalid(field, f"is {name[:100]!r}; use an IANA name such as Europe/Paris")
    return ZoneInfo(_names()[key])


def as_moment(when: date | None, zone: str) -> datetime | None:
    """Returns a datetime as it is, and a date as the moment at which it begins in the zone."""
    if when is None or isinstance(when, datetime):
        return when
    return datetime.combine(when, time(), read_zone(zone, "time_zone"))


@cache
def _names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}
