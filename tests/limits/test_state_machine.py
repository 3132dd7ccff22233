"""Limited, under any order of commands: a claim takes exactly the work that a plain model would."""

import math
from dataclasses import replace
from datetime import timedelta
from fractions import Fraction
from itertools import count
from random import Random

import pytest

from runwatch.shared.errors import CallError
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.event_pb2 import CAUSE_REPORT, CAUSE_TIMER, Event
from runwatch_server import lifecycle
from runwatch_server.common.access import Principal
from runwatch_server.common.selection import Owner, Selection
from runwatch_server.common.times import SECOND, Now, micros
from runwatch_server.drivers import connect
from runwatch_server.features.limits.writes import park_members, set_limits
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.writes.claim import ClaimTerms, LeaseTerms, Outcome
from runwatch_server.kernel.writes.control import ApplyCommand
from runwatch_server.kernel.writes.maintenance import FireTimers
from tests.lifecycle import work as w
from tests.lifecycle.clocked_store import (
    SCOPE,
    ClockedStore,
    claim_next,
    creating_write,
    key,
    reporting_write,
)

GROUPS = "ghijkl"
LEASE, KEPT_FOR, GRACE = 20 * SECOND, 60 * SECOND, timedelta(seconds=12)
SPEC_CHOICES = {
    "group_id": ["", "g", "g", *GROUPS],
    "name": "ab",
    "locks": [[], [], ["x"], ["y"], ["z"], ["x", "z"], ["y", "z"]],
    "priority": [0, 0, 1],
    "tags": [{}, {}, {"t": "1"}],
    "policy": [
        {"max_attempts": 3},
        {"timeout": timedelta(seconds=9), "cancel_grace": GRACE},
        {"max_attempts": 3, "stall_timeout": timedelta(seconds=6), "cancel_grace": GRACE},
    ],
    "job": [{}],
}
FILTERS = [{}, {"names": frozenset("a")}, {"group_id": "g"}, {"tags": frozenset({("t", "1")})}]
UPDATES = [w.exit_with(0), w.RETRY, w.up("3600"), w.spend("4"), w.RELEASE]


def is_at_work(operation):
    return operation.state in (pb.STATE_STARTING, pb.STATE_RUNNING)


def is_active(operation):
    return is_at_work(operation) or operation.HasField("winding_down_until")


def exact_cost(operation, at):
    """That of its machines alone."""
    return sum(
        Fraction(machine.cost_per_hour)
        * Fraction((micros(machine.down_at) or at) - micros(machine.up_at), 3600 * SECOND)
        for machine in operation.job.machines
    )


class Limits:
    def __init__(self, database, seen):
        self.store, self.seen, self.numbers = ClockedStore(database), seen, count()
        self.operations, self.tokens, self.reserved, self.caps = {}, {}, set(), {}
        self.paused, self.kept_until = set(), {}
        self.set_limits("g", 1, "10")

    def step(self, chance):
        pick, which = chance.choice, chance.randrange(1000)
        spec = {name: pick(values) for name, values in SPEC_CHOICES.items()}
        claim = (
            self.claim,
            pick(FILTERS),
            pick([None, None, which]),
            pick([1, 3]),
            pick(["7000", "0"]),
        )
        report = self.report, which, pick(UPDATES), pick([False, False, True])
        command, *arguments = pick(
            [
                (self.set_limits, pick(GROUPS), pick(range(4)), pick(["10", "30", "900"])),
                (self.create, spec, pick([1, 1, 20]), pick([None, None, LEASE])),
                (self.cancel, which),
                (self.set_paused, pick(GROUPS), pick([False, False, True])),
                (self.pause, pick([1, 7, 25])),
                *[claim, report] * 2,
            ]
        )
        command(*arguments)
        self.the_totals_are_those_of_the_members()

    def run(self, write):
        answer, events = self.store.run(write)
        for event in events:
            operation, id = event.operation, event.operation.id
            before = self.operations.get(id, operation)
            self.operations[id] = operation
            self.seen.add(operation.failure.code)
            if (operation.state, operation.attempt) != (before.state, before.attempt):
                self.kept_until.pop(id, None)
            if operation.state != pb.STATE_QUEUED:
                self.reserved.discard(id)
            if operation.failure.code == "group_budget_reached" and not before.done:
                self.check_stop(operation)
            if before.HasField("winding_down_until") and not is_active(operation):
                self.seen.add(("wound down", event.cause))
                self.seen.add(("wound down as", operation.state))
        self.kept_until = {
            id: until
            for id, until in self.kept_until.items()
            if until > self.store.now and not self.group_blocks(self.operations[id].group_id)
        }
        return answer

    def settle(self):
        while self.run(FireTimers()) == 0:
            pass

    def group(self, id):
        return self.store.read(queries.read_group, SCOPE, id, Now(self.store.now))

    def check_stop(self, operation):
        reached_at = micros(self.group(operation.group_id).budget_reached_at)
        began_at = micros(operation.attempts[-1].started_at)
        assert not reached_at or micros(operation.ended_at) == max(reached_at, began_at)

    def group_blocks(self, group):
        if group in self.paused or group not in self.caps:
            return group in self.paused
        active = sum(is_active(one) for one in self.operations.values() if one.group_id == group)
        return active >= self.caps[group] or self.group(group).HasField("budget_reached_at")

    def rank(self, operation):
        return -operation.priority, int(operation.id.removeprefix("op"))

    def kept_against(self, operation):
        keepers = (self.operations[id] for id in self.kept_until)
        earlier = (one for one in keepers if self.rank(one) < self.rank(operation))
        return {lock for one in earlier for lock in one.locks} & set(operation.locks)

    def blocked(self, operation):
        active = filter(is_active, self.operations.values() if operation.locks else ())
        if any(set(other.locks) & set(operation.locks) for other in active):
            return True
        if self.kept_against(operation):
            self.seen.add("kept")
            return True
        return self.group_blocks(operation.group_id)

    def set_paused(self, group, paused):
        (self.paused.add if paused else self.paused.discard)(group)
        if not paused and self.caps.get(group) == 0:
            self.caps[group] = math.inf
        write = set_limits(Owner(group, *SCOPE), pb.GroupLimits(paused=paused), (), Principal(""))
        while not self.run(write):
            pass

    def set_limits(self, group, cap, budget):
        where, self.caps[group] = Owner(group, *SCOPE), cap
        while not self.run(
            set_limits(
                where, pb.GroupLimits(max_parallel=cap, budget_usd=budget), (), Principal("")
            )
        ):
            pass
        if cap % 2:
            self.run(park_members(where))
        self.settle()

    def create(self, spec, copies, lease):
        # A claim keeps locks for only so many at once, which the model leaves out.
        if len(spec["locks"]) > 1:
            waiting = (len(one.locks) > 1 and not one.done for one in self.operations.values())
            copies = int(sum(waiting) < 16)
        for _ in range(min(1, copies) if lease else copies):
            id = f"op{next(self.numbers)}"
            limits = {name: spec[name] for name in ("group_id", "locks", "priority")}
            blocked = self.blocked(pb.Operation(id=id, **limits))
            self.tokens[id] = self.run(creating_write(spec | {"id": id}, lease)).claim_token
            assert bool(self.tokens[id]) == bool(lease and not blocked)
            if lease and blocked:
                self.reserved.add(id)

    def claim(self, filter, named, times, rate):
        selection = Selection(*map(frozenset, SCOPE), states=frozenset({pb.STATE_QUEUED}), **filter)
        if named is not None and self.operations:
            ids = sorted(self.reserved) or list(self.operations)
            selection = replace(selection, ids=frozenset({ids[named % len(ids)]}))
        for _ in range(times):
            wanted = [
                operation
                for operation in self.operations.values()
                if selection.matches(Event(operation=operation))
                and micros(operation.next_attempt_at) <= self.store.now
                and not is_active(operation)
                and (selection.ids or operation.id not in self.reserved)
                and not self.group_blocks(operation.group_id)
            ]
            wanted.sort(key=self.rank)
            for operation in wanted:
                gains = len(operation.locks) > max(1, len(self.kept_against(operation)))
                if gains and self.blocked(operation):
                    self.kept_until[operation.id] = self.store.now + KEPT_FOR
            expected = next((one for one in wanted if not self.blocked(one)), None)
            taken = self.take(ClaimTerms(selection, LeaseTerms("", LEASE)))
            assert [claim.operation.id for claim in taken] == ([expected.id] if expected else [])
            for claim in taken:
                id, self.tokens[claim.operation.id] = claim.operation.id, claim.claim_token
                self.run(reporting_write(id, updates=[w.up(rate)], claim_token=claim.claim_token))

    def take(self, terms):
        def run(write):
            result = self.run(write)
            self.seen.add(result.outcome)
            return result

        return claim_next(self.store, terms, run)

    def report(self, which, update, fact):
        ids = [id for id, found in self.operations.items() if is_active(found) != fact]
        if ids:
            id = ids[which % len(ids)]
            answer = self.run(reporting_write(id, updates=[update], claim_token=self.tokens[id]))
            self.seen.add(type(answer) if isinstance(answer, CallError) else None)
            self.settle()

    def cancel(self, which):
        if ids := list(self.operations):
            self.run(ApplyCommand(key(ids[which % len(ids)]), lifecycle.Cancel()))

    def pause(self, seconds):
        self.store.now += seconds * SECOND
        self.settle()

    def nothing_is_held_once_all_workers_are_silent(self):
        self.pause(3600)
        claimed = (one for id, one in self.operations.items() if self.tokens[id])
        assert not any(map(is_active, claimed))
        self.the_totals_are_those_of_the_members()
        self.claim({}, None, 3, "0")

    def the_totals_are_those_of_the_members(self):
        for id in self.caps:
            members = [found for found in self.operations.values() if found.group_id == id]
            group = self.group(id)
            assert (group.total, group.active) == (len(members), sum(map(is_active, members)))
            if group.HasField("budget_reached_at"):
                assert not any(map(is_at_work, members))
            else:
                spent = sum(exact_cost(member, self.store.now) for member in members)
                assert spent <= Fraction(group.cost_usd) + Fraction(1, 10**6)
                assert Fraction(group.cost_usd) <= Fraction(group.limits.budget_usd)


@pytest.mark.slow
def test_limits_hold_and_blocked_work_delays_nothing(db, backend):
    seen = set()
    with connect.connect(db, create=True) as database:
        connect.migrate(database)
        for seed in range(12 if backend == "sqlite" else 2):
            machine, chance = Limits(database, seen), Random(seed)
            for _ in range(120):
                machine.step(chance)
            machine.nothing_is_held_once_all_workers_are_silent()
            machine.store.close()
    assert {"group_budget_reached", "deadline", Outcome.SEARCH, ("wound down", CAUSE_TIMER)} <= seen
    assert ("wound down as", pb.STATE_QUEUED) in seen
    assert backend == "postgres" or {"kept", ("wound down", CAUSE_REPORT)} <= seen
