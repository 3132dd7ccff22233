"""Figures, their targets, and the table that shows them."""

import operator
import statistics
from dataclasses import dataclass, field

RUNWATCH, FLOOR, ETCD, A2A = "Runwatch", "the floor", "etcd", "a2a-sdk"
PROCRASTINATE, PGQUEUER = "Procrastinate", "PgQueuer"
RELEASE, FIRST_DELTAS = "the first release", "908d6a0"
SQLITE, POSTGRES = "SQLite", "PostgreSQL"
_RELATIONS = {"at least": operator.ge, "at most": operator.le}


@dataclass(frozen=True)
class Target:
    relation: str
    bound: float
    # The figure that the bound is a multiple of. Without one, it is in the result's unit.
    of: str = ""
    # An allowance on top of that multiple, in the result's unit.
    plus: float = 0


@dataclass(frozen=True)
class Result:
    work: str
    unit: str
    # Under RUNWATCH, the figure that is judged; the others stand beside it.
    samples: dict[str, list[float]]
    targets: list[Target] = field(default_factory=list)
    # The title of its panel, if it belongs in the chart.
    headline: str = ""

    def median(self, name=RUNWATCH):
        return statistics.median(self.samples[name])

    def show(self, value):
        return f"{number(value)}{self.unit}"

    def judge(self, target):
        """The target, what was reached and the verdict, in words."""
        if target.of and target.of not in self.samples:
            return f"{target.relation} {target.bound:g}x {target.of}", "-", "left out"
        if target.plus:
            reached, allowed = self.median(), target.bound * self.median(target.of) + target.plus
            bound = f"{target.plus:g}{self.unit} + {target.bound:g}x {target.of}"
            shown = f"{self.show(reached)} of {self.show(allowed)}"
        elif target.of:
            reached, allowed = self.median() / self.median(target.of), target.bound
            bound, shown = f"{target.bound:g}x {target.of}", f"{reached:.2f}x"
        else:
            reached, allowed = self.median(), target.bound
            bound, shown = f"{target.bound:g}{self.unit}", self.show(reached)
        met = _RELATIONS[target.relation](reached, allowed)
        return f"{target.relation} {bound}", shown, "met" if met else "**short**"

    def line(self):
        ours = self.samples[RUNWATCH]
        spread = f" ({number(min(ours))} to {number(max(ours))})" if len(ours) > 1 else ""
        others = [name for name in self.samples if name != RUNWATCH]
        beside = "; ".join(f"{name} {self.show(self.median(name))}" for name in others)
        verdicts = zip(*map(self.judge, self.targets), strict=True) if self.targets else "---"
        cells = [self.work, self.show(self.median()) + spread, beside, *map("; ".join, verdicts)]
        return f"| {' | '.join(cells)} |"


HEADING = """\
| work | Runwatch: median (range) | beside | target | reached | verdict |
|---|---|---|---|---|---|"""


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
