"""When each amount accrued, by the wall clock."""

import math
from fractions import Fraction
from typing import NamedTuple

from tests.faults.checker.evidence import shared
from tests.faults.checker.groups import took_effect_at
from tests.faults.checker.money import HOUR, amounts, exact

# In every time zone, a day begins at a multiple of this.
_QUARTER = HOUR // 4


class Accrual(NamedTuple):
    """An amount for each microsecond from `start` up to `end`, which are on one day."""

    key: tuple[str, str, str]
    start: int
    end: int
    # The revision from which reports must count it.
    since: float
    spend_key: str = ""
    dollars: Fraction = 0
    points: Fraction = 0
    # The revision from which reports must not count it.
    until: float = math.inf


@shared
def accruals(evidence):
    found = []
    for key, story in evidence.stories.items():
        known = amounts(evidence)[key]
        for change, spend_key, dollars in known.payments:
            found.append(_at_once(evidence, change, spend_key=spend_key, dollars=dollars))
        found += [_at_once(evidence, change, points=-points) for change, points in known.movements]
        for place in range(len(story[-1].operation.job.machines)):
            found += _of_machine(evidence, story, place)
    return found


def _at_once(evidence, change, **amount):
    at = evidence.clock.to_wall(took_effect_at(evidence, change))
    return Accrual(change.key, at, at + 1, change.revision, **amount)


def _of_machine(evidence, story, place):
    """A machine may be stopped as of an earlier time. Until then, reports may count it as up."""
    states = [(it, machine) for it in story for machine in it.operation.job.machines[place:][:1]]
    (started, machine), clock = states[0], evidence.clock
    stopped = next(((it, machine) for it, machine in states if machine.HasField("down_at")), None)
    up_at, rate = clock.read(machine.up_at), exact(machine.cost_per_hour) / HOUR
    revision, down_at = math.inf, up_at
    if stopped:
        revision, down_at = stopped[0].revision, clock.read(stopped[1].down_at)
    for start, end in _on_the_wall(clock, up_at, down_at):
        yield Accrual(started.key, start, end, started.revision, dollars=rate)
    for start, end in _on_the_wall(clock, down_at, evidence.history.calls[-1].sent_at):
        yield Accrual(started.key, start, end, math.inf, dollars=rate, until=revision)


def _on_the_wall(clock, start, end):
    """Cuts a stretch of stored time wherever the wall clock was stepped or a day may begin."""
    while start < end:
        wall = clock.to_wall(start)
        length = min(end - start, clock.next_step(start) - start, _QUARTER - wall % _QUARTER)
        yield wall, wall + length
        start += length
