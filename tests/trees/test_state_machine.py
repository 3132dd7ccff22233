"""Trees, under any order of commands: one cancel, one budget and one exact total."""

import math
from collections import Counter
from datetime import timedelta
from random import Random

import pytest

from runwatch.shared.errors import InvalidField, LimitExceeded, NotFound, WrongState
from runwatch_server.common.times import SECOND
from runwatch_server.drivers import connect
from runwatch_server.kernel import sweeps, transaction
from runwatch_server.kernel.writes import control
from tests.lifecycle import work as w
from tests.trees.machine import ACCOUNTS, Machine
from tests.trees.model import LEVELS

GROUPS = "ghi"
BUDGETS = ["3.0000001", "8", "20.5", "60"]
RATES = ["3600", "777.777777777", "1234.5", "0.0018"]
DOLLARS = ["0.0000004", "0.0000015", "0.333333333", "2", "8"]
KINDS = [{"job": {}}] * 4 + [
    {"run": {}},
    {"generation": {"image_count": 2, "points_per_image": "0.333333"}},
]


class Commands:
    """Draws small values that collide often, and sums that round badly."""

    def __init__(self, machine, seed):
        self.machine, self.model, self.pick = machine, machine.model, Random(seed).choice

    def begin(self):
        for group in GROUPS:
            self.machine.set_group(group, self.pick(BUDGETS), paused=False)
        self.plant()

    def step(self):
        often = [self.create, self.claim, self.claim, self.report, self.spend, self.pause]
        sometimes = [self.plant, self.set_group, self.cancel, self.rerun, self.machine.fire_timers]
        seldom = [self.cancel_group, self.forget, self.repeat, self.machine.settle, self.nest]
        seldom += [self.set_account] * 2
        self.machine.pause(self.pick(range(1, 1000)))
        self.pick(often * 4 + sometimes * 2 + seldom if self.model.stored else [self.plant])()
        self.machine.check_totals()

    def work(self, preferred=lambda work: True):
        """Usually work of the preferred sort, of which the latest has the best chance."""
        stored = list(self.model.stored.values())
        some = list(filter(preferred, stored)) or stored
        return self.pick(self.pick([some[-8:], some[-8:], some, some, stored]))

    def spec(self, parent_id, taken=()):
        pick, number = self.pick, next(self.machine.numbers)
        policy = {"max_attempts": pick([1, 3]), "retry_delay": timedelta(0)}
        policy |= {"cancel_grace": timedelta(seconds=pick([2, 11]))}
        policy |= pick([{}, {}, {"budget_usd": pick(BUDGETS)}])
        policy |= pick([{}, {}, {}, {"timeout": timedelta(seconds=pick([3, 17]))}])
        freed = sorted({work.id for work in self.model.everything} - {*self.model.stored, *taken})
        spec = {
            "id": pick([f"op{number}", *freed[:1]]),
            "parent_id": parent_id,
            "name": pick("ab"),
            "group_id": pick(["", "", "", "", *GROUPS]),
            "tags": pick([{}, {}, {"t": f"{number}"}, {"u": "1"}]),
            "account": pick(["", "", *ACCOUNTS]),
            "locks": pick([[], [], [f"lock{number}"]]),
            "policy": policy,
        }
        return spec | pick(KINDS)

    def batch(self, parent_id, size, choose_parent):
        specs = [self.spec(parent_id)]
        while len(specs) < size:
            ids = [spec["id"] for spec in specs]
            specs.append(self.spec(choose_parent(ids), ids))
        return specs

    def plant(self):
        """A new tree, most of which is at work."""
        specs = self.batch("", self.pick([3, 6]), self.pick)
        self.machine.create(specs, claimed=False)
        for work in [self.model.stored[spec["id"]] for spec in specs]:
            if self.pick([True, True, False]):
                self.take({"ids": frozenset({work.id})}, lambda one, work=work: one is work)

    def nest(self):
        parent = self.work(lambda work: work.takes_children)
        size = min(6, LEVELS - len(parent.ancestors) - 1) if self.pick([True, False]) else LEVELS
        self.machine.create(self.batch(parent.id, size, lambda ids: ids[-1]), claimed=False)

    def create(self):
        parent = self.work(lambda work: not self.machine.told[work].done)
        specs = self.batch(self.pick([parent.id] * 15 + ["lost"]), self.pick([1, 1, 3]), self.pick)
        if self.pick(range(8)) == 0:
            specs[-1]["locks"] = self.pick([parent, *parent.ancestors]).spec["locks"]
        self.machine.create(specs, claimed=self.model.would_start(specs[0]) and len(specs) == 1)

    def repeat(self):
        self.machine.repeat_create(self.work())

    def rerun(self):
        self.machine.rerun(self.work(lambda work: work.done and work.parent))

    def claim(self):
        name, work = self.pick("ab"), self.work(lambda work: len(work.tree) > 1)
        root, group = work.root, self.pick(GROUPS)
        choices = [
            ({}, lambda one: True),
            ({"names": frozenset(name)}, lambda one: one.spec["name"] == name),
            ({"group_id": group}, lambda one: one.group == group),
            ({"parent_id": work.id}, lambda one: one.spec["parent_id"] == work.id),
            ({"root_id": root.id}, lambda one: one.root.id == root.id),
            ({"roots_only": True}, lambda one: not one.parent),
        ]
        self.take(*self.pick(choices))

    def take(self, filter, matches):
        for work in self.machine.claim(filter, matches):
            if work.kind == "job":
                self.machine.report(work, [self.machine_up()])

    def machine_up(self):
        return w.up(self.pick(RATES), f"node{next(self.machine.numbers)}")

    def report(self):
        """As a worker that has not heard of a timer, a budget or a cancel that is on its way."""
        if self.machine.is_held(work := self.work(self.machine.is_held)):
            success = {"run": w.SUCCEED, "job": w.exit_with(0), "generation": w.image(work.images)}
            choices = [success[work.kind]] * 3 + [w.RETRY, w.RETRY, w.FAIL, w.CANCELLED]
            update = self.pick(choices + [self.machine_up()] * (work.kind == "job"))
            self.machine.report(work, self.pick([[update], [update], [self.payment(), update]]))

    def payment(self):
        return w.add_spend(self.pick(DOLLARS))

    def spend(self):
        if (work := self.work(self.machine.tokens.get)) in self.machine.tokens:
            self.machine.report(work, [self.payment()])

    def cancel(self):
        self.machine.cancel(self.work(lambda work: not all(one.done for one in work.tree[1:])))

    def cancel_group(self):
        self.machine.cancel_group(self.pick(GROUPS))

    def set_group(self):
        group = self.pick(GROUPS)
        spent = math.floor(self.model.cost(self.model.counted_in(group)))
        budget = max(1, spent + self.pick([-1, 4, 15, 15, 100]))
        self.machine.set_group(group, str(budget), paused=self.pick(range(5)) == 0)

    def set_account(self):
        self.machine.set_account(self.pick(["*", *ACCOUNTS]), self.pick([None, 0, 1, 1, 2]))

    def forget(self):
        """Any parent's id that this frees is then given to new work, which must get no orphan."""
        ended = self.work(lambda work: work.done and work.parent and work.parent.done)
        self.machine.forget(self.pick([0, self.model.now - (ended.ended_at or 0)]))
        if ended.id in self.model.stored and ended.parent:
            if ended.parent.id not in self.model.stored:
                self.machine.create([self.spec("") | {"id": ended.parent.id}], claimed=False)
            if ended in self.machine.tokens:
                self.machine.report(ended, [self.payment()])
            self.machine.rerun(ended)

    def pause(self):
        """To the next deadline, to just before it, or past several. The timers may stay behind."""
        due_in = min(self.model.next_moment() - self.model.now, 5 * SECOND)
        self.machine.pause(self.pick([due_in - 1, due_in, SECOND // 3, 4 * SECOND, 15 * SECOND]))
        if follow_up := self.pick([None, self.machine.fire_timers, self.machine.settle]):
            follow_up()


def explore(database, seed, steps, seen):
    machine = Machine(database, seen)
    try:
        commands = Commands(machine, seed)
        commands.begin()
        for _ in range(steps):
            commands.step()
        for length in (0, 60 * SECOND):
            machine.pause(length)
            machine.settle()
            machine.check_totals()
            machine.check_usage()
    finally:
        machine.store.close()


@pytest.mark.slow
def test_no_descendant_outlives_a_cancel_and_totals_and_budgets_are_exact(db, backend, monkeypatch):
    # So commands meet cancels and budgets that have reached only some of their work.
    monkeypatch.setattr(sweeps, "SLICE", 1)
    monkeypatch.setattr(control, "_CANCELLED_AT_ONCE", 2)
    monkeypatch.setattr(transaction, "_FULL_COMMANDS", 12)
    seen = Counter()
    with connect.connect(db, create=True) as database:
        connect.migrate(database)
        for seed in range(8 if backend == "sqlite" else 1):
            explore(database, seed, 80, seen)
    assert seen["behind"]
    assert backend == "postgres" or set(+seen) >= {
        *(NotFound, WrongState, LimitExceeded, InvalidField),
        *((code, True) for code in ("budget_reached", "group_budget_reached", "deadline")),
        *(("cancel from above", state) for state in ("cancelled", "starting")),
        *(("rerun", True, True), ("rerun", True, False), ("deleted", True)),
        *("late spend", "cancel of finished work", "waits for its account"),
    }
