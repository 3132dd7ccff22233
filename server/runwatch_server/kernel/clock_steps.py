"""The steps that the wall clock has made, which turn stored time into wall time and back."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, bindparam, func, literal_column, select

from runwatch_server.common.times import EARLIEST, LATEST, Step
from runwatch_server.kernel.tables import clock_steps
from runwatch_server.sql.prepared import Prepared
from runwatch_server.sql.session import Session

_at, _offset = clock_steps.c["at", "clock_offset"]
_ALL = Prepared(select(_at, _offset).order_by(_at))
_LATEST = Prepared(select(_at, _offset).where(_at <= bindparam("at")).order_by(_at.desc()).limit(1))
_EXTREMES = Prepared(select(func.min(_offset), func.max(_offset)))


class Span(NamedTuple):
    """A stretch of stored time, throughout which that was `offset` ahead of the wall clock."""

    start: int
    end: int
    offset: int


def add_step(session: Session, step: Step) -> None:
    session.insert(clock_steps, {"at": step.at, "clock_offset": step.offset})


def step_before(session: Session, at: int) -> Step:
    rows = session.read(_LATEST, at=at)
    return Step(*rows[0]) if rows else Step(EARLIEST)


def offset_range(session: Session) -> tuple[int, int]:
    """The least and the greatest offset that there has ever been."""
    ((least, greatest),) = session.read(_EXTREMES)
    return min(least or 0, 0), max(greatest or 0, 0)


def read_spans(session: Session, start: int, end: int, now: int) -> list[Span]:
    """The stored times up to `now` at which the wall clock showed a time from `start` to `end`."""
    steps = [Step(EARLIEST), *(Step(*row) for row in session.read(_ALL))]
    ends = [*(step.at for step in steps[1:]), LATEST]
    spans = (
        Span(max(at, start + offset), min(until, end + offset, now + 1), offset)
        for (at, offset), until in zip(steps, ends, strict=True)
    )
    return [span for span in spans if span.start < span.end]


def on_the_wall(time: ColumnElement[int]) -> ColumnElement[int]:
    """SQL for what the wall clock showed at a stored time."""
    latest = select(_offset).where(_at <= time).order_by(_at.desc()).limit(literal_column("1"))
    offset = latest.correlate_except(clock_steps).scalar_subquery()
    return time - func.coalesce(offset, literal_column("0"))
