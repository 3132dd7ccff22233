"""Sends commands to the real write path, and compares what follows with `Model` and `Turns`."""

import math
from fractions import Fraction
from itertools import count

from runwatch.shared.errors import CallError
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.event_pb2 import CAUSE_CLAIM, Event
from runwatch_server import lifecycle
from runwatch_server.common.access import SERVER, Principal
from runwatch_server.common.selection import Owner, Selection
from runwatch_server.common.times import SECOND, Now, micros
from runwatch_server.features.limits.accounts import gate_named, read_accounts
from runwatch_server.features.limits.writes import park_members, set_account, set_limits
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.writes.claim import ClaimTerms, LeaseTerms, Outcome
from runwatch_server.kernel.writes.control import ApplyCommand
from runwatch_server.kernel.writes.create import CreateMany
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
from tests.limits.model import DEFAULT, KEPT_FOR, Model, is_active, is_at_work
from tests.limits.turns import Turns

LEASE = 20 * SECOND


def exact_cost(operation, at):
    """That of its machines alone."""
    return sum(
        Fraction(machine.cost_per_hour)
        * Fraction((micros(machine.down_at) or at) - micros(machine.up_at), 3600 * SECOND)
        for machine in operation.job.machines
    )


def blocker_shown(operation):
    """In the model's words."""
    blocker = operation.blocker
    return {
        pb.QUEUE_REASON_BUDGET: "budget",
        pb.QUEUE_REASON_VOLUME_BUSY: "kept lock" if blocker.kept else "held lock",
        pb.QUEUE_REASON_MAX_PARALLEL: "account" if blocker.account else "group",
    }.get(operation.queue_reason)


class Machine:
    def __init__(self, database, seen):
        self.store, self.seen, self.numbers = ClockedStore(database), seen, count()
        self.model, self.turns, self.tokens = Model(), Turns(), {}
        self.operations = self.model.operations

    def run(self, write, check_claim=lambda operation: None):
        """Each claim is checked against the model as the events before it have left that."""
        answer, events = self.store.run(write)
        for event in events:
            operation = event.operation
            before = self.operations.get(operation.id, operation)
            if event.cause == CAUSE_CLAIM:
                check_claim(before)
            self.model.follow(operation)
            self.seen.add(operation.failure.code)
            if operation.failure.code == "group_budget_reached" and not before.done:
                self.check_stop(operation)
            if before.HasField("winding_down_until") and not is_active(operation):
                self.seen.add(("wound down", event.cause))
                self.seen.add(("wound down as", operation.state))
        self.model.give_up_locks(self.store.now)
        return answer

    def settle(self):
        """The model takes the server's word for which budgets are reached: see `check_groups`."""
        while self.run(FireTimers()) == 0:
            pass
        groups = self.model.group_limits
        self.model.spent = {id for id in groups if self.group(id).HasField("budget_reached_at")}
        self.model.give_up_locks(self.store.now)

    def group(self, id):
        return self.store.read(queries.read_group, SCOPE, id, Now(self.store.now))

    def set_paused(self, group, paused):
        (self.model.paused.add if paused else self.model.paused.discard)(group)
        if not paused and self.model.group_limits.get(group) == 0:
            self.model.group_limits[group] = math.inf
        self._set_limits(group, paused=paused)

    def set_group(self, group, limit, budget):
        self.model.group_limits[group] = limit
        self._set_limits(group, max_parallel=limit, budget_usd=budget)
        if limit % 2:
            self.run(park_members(Owner(group, *SCOPE)))
        self.settle()

    def _set_limits(self, group, **limits):
        write = set_limits(Owner(group, *SCOPE), pb.GroupLimits(**limits), (), Principal(""))
        while not self.run(write):
            pass

    def set_account(self, account, limit):
        model, keepers = self.model, len(self.model.kept_until)
        model.account_limits[account] = limit
        if limit is None:
            del model.account_limits[account]
        self.run(set_account(gate_named(SCOPE, account), limit))
        if account == DEFAULT and len(model.kept_until) < keepers:
            # The server may keep those locks until their minute is over.
            self.pause(KEPT_FOR // SECOND)

    def create(self, spec, lease):
        # A claim keeps locks for only so many at once, which the model leaves out.
        waiting = (len(one.locks) > 1 and not one.done for one in self.operations.values())
        if len(spec["locks"]) > 1 and sum(waiting) >= 16:
            return
        id = f"op{next(self.numbers)}"
        limits = {name: spec[name] for name in ("group_id", "account", "locks", "priority")}
        blocker = self.model.blocker(pb.Operation(id=id, **limits))
        self.tokens[id] = self.run(creating_write(spec | {"id": id}, lease)).claim_token
        assert bool(self.tokens[id]) == bool(lease and not blocker)
        if lease and blocker:
            self.model.reserved.add(id)
            self.seen.add(("reserved behind", blocker))

    def create_many(self, specs):
        ids = [f"op{next(self.numbers)}" for _ in specs]
        writes = (creating_write(spec | {"id": id}) for spec, id in zip(specs, ids, strict=True))
        self.run(CreateMany(SCOPE, [write.validated for write in writes], SERVER, None))
        self.tokens |= dict.fromkeys(ids, "")

    def claim(self, filter, most=1, rate="0", *, raced=False):
        """If it is `raced`, another claim comes between a reader's search and the write."""
        selection = Selection(*map(frozenset, SCOPE), states=frozenset({pb.STATE_QUEUED}), **filter)
        model, now = self.model, self.store.now
        due = [one for one in model.due(now) if selection.ids or one.id not in model.reserved]
        matching = {one.id for one in due if selection.matches(Event(operation=one))}
        # The model leaves out for which work a call keeps locks once it is under way.
        if model.kept_until or any(len(one.locks) > 1 for one in due if one.id in matching):
            most, raced = 1, False

        def choices():
            queued = [one for one in due if self.operations[one.id] is one]
            model.keep_locks([one for one in queued if one.id in matching], now)
            claimable = [one for one in queued if not model.blocker(one)]
            if not selection.ids:
                self.turns.note_claimable(claimable)
            return [one for one in claimable if one.id in matching]

        def check_claim(operation):
            found = choices()
            assert operation in found
            if not selection.ids:
                one_name = len(selection.names or ()) == 1
                passed = self.turns.check(operation, found, one_name=one_name)
                self.seen.add(("dozens took turns", passed >= 24))

        def run(write):
            if raced and outcomes == [Outcome.SEARCH]:
                self.claim(filter, 2)
            result = self.run(write, check_claim)
            outcomes.append(result.outcome)
            return result

        terms, outcomes = ClaimTerms(selection, LeaseTerms("", LEASE), count=most), []
        claims = claim_next(self.store, terms, run)
        assert claims or not choices()
        self.seen.add(("batch", len(claims) > 1))
        if claims and claims[0].operation.account and Outcome.SEARCH in outcomes:
            self.seen.add(("a reader found an account's work", raced))
        for claim in claims:
            self.tokens[claim.operation.id] = claim.claim_token
            self.send(claim.operation.id, w.up(rate))

    def claim_by_id(self, which, rate):
        if ids := sorted(self.model.reserved) or list(self.operations):
            self.claim({"ids": frozenset({ids[which % len(ids)]})}, 1, rate)

    def send(self, id, update):
        answer = self.run(reporting_write(id, updates=[update], claim_token=self.tokens[id]))
        self.seen.add(type(answer) if isinstance(answer, CallError) else None)

    def report(self, which, update, fact):
        """A fact is a report without a claim."""
        if ids := [id for id, found in self.operations.items() if is_active(found) != fact]:
            self.send(ids[which % len(ids)], update)
            self.settle()

    def cancel(self, which):
        if ids := list(self.operations):
            self.run(ApplyCommand(key(ids[which % len(ids)]), lifecycle.Cancel()))

    def pause(self, seconds):
        self.store.now += seconds * SECOND
        self.settle()

    def note_claimable(self):
        model = self.model
        due = (one for one in model.due(self.store.now) if one.id not in model.reserved)
        self.turns.note_claimable(one for one in due if not model.blocker(one))

    def check_stop(self, operation):
        reached_at = micros(self.group(operation.group_id).budget_reached_at)
        began_at = micros(operation.attempts[-1].started_at)
        assert not reached_at or micros(operation.ended_at) == max(reached_at, began_at)

    def check_groups(self):
        for id in self.model.group_limits:
            members = [found for found in self.operations.values() if found.group_id == id]
            group = self.group(id)
            assert (group.total, group.active) == (len(members), self.model.in_group[id])
            assert group.HasField("budget_reached_at") == (id in self.model.spent)
            if id in self.model.spent:
                assert not any(map(is_at_work, members))
            else:
                spent = sum(exact_cost(member, self.store.now) for member in members)
                assert spent <= Fraction(group.cost_usd) + Fraction(1, 10**6)
                assert Fraction(group.cost_usd) <= Fraction(group.limits.budget_usd)

    def check_accounts(self, names):
        for account in self.store.read(read_accounts, [gate_named(SCOPE, it) for it in names]):
            name = account.name
            limit = account.max_parallel if account.HasField("max_parallel") else math.inf
            assert (account.active, limit) == (
                self.model.in_account[name],
                self.model.limit_of(name),
            )
            assert account.has_own_limit == (name in self.model.account_limits)
            self.seen.add(("above its limit", account.active > limit))

    def check_blocker(self, which):
        if due := self.model.due(self.store.now):
            operation = due[which % len(due)]
            shown, blocker = self.store.get_whole(operation.id), self.model.blocker(operation)
            assert blocker_shown(shown) == blocker
            if blocker == "account":
                name, found = operation.account, shown.blocker
                expected = name, self.model.in_account[name], self.model.limit_of(name)
                assert (found.account, found.active, found.max_parallel) == expected
            self.seen.add(blocker)

    def check_nothing_is_held_once_all_workers_are_silent(self):
        self.pause(3600)
        claimed = (one for id, one in self.operations.items() if self.tokens[id])
        assert not any(map(is_active, claimed))
        self.check_groups()
        for _ in range(3):
            self.claim({})
