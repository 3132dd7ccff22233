"""Sends commands to the real write path, and compares what follows with `Model`."""

from collections import Counter
from fractions import Fraction
from itertools import count

from runwatch.shared.errors import CallError, WrongState
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.event_pb2 import CAUSE_CANCEL, CAUSE_TIMER
from runwatch_server import lifecycle
from runwatch_server.common.access import SERVER, Principal
from runwatch_server.common.digests import digest
from runwatch_server.common.formatting import state_name
from runwatch_server.common.selection import Owner, Selection
from runwatch_server.common.times import micros
from runwatch_server.features.credits.balances import AccountKey
from runwatch_server.features.credits.writes import Transfer
from runwatch_server.features.limits.accounts import gate_named, read_accounts
from runwatch_server.features.limits.writes import (
    park_descendants,
    park_members,
    set_account,
    set_limits,
)
from runwatch_server.features.usage.calendar import Calendar
from runwatch_server.features.usage.report import Period, UsageReport
from runwatch_server.kernel.idempotency import RequestId
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.writes.claim import ClaimTerms, LeaseTerms
from runwatch_server.kernel.writes.control import ApplyCommand, cancel_slice
from runwatch_server.kernel.writes.create import CreateMany, CreateRerun, ValidatedSpec
from runwatch_server.kernel.writes.maintenance import FireTimers, ForgetOperations
from tests.lifecycle.clocked_store import (
    SCOPE,
    ClockedStore,
    claim_next,
    creating_write,
    key,
    reporting_write,
)
from tests.lifecycle.model import HOUR, shown
from tests.limits.turns import Turns
from tests.trees.model import LEASE, Model

ACCOUNTS = ["ann", "bob"]


class Machine:
    def __init__(self, database, seen):
        self.store, self.seen, self.numbers = ClockedStore(database), seen, count()
        self.model, self.turns = Model(self.store.now), Turns()
        # By the model's work: its latest event's operation, its latest token, and its rerun.
        self.told, self.tokens, self.reruns = {}, {}, {}
        for account in ACCOUNTS:
            request_id = RequestId(account.encode(), b"")
            self.store.run(Transfer(AccountKey(*SCOPE, account), 10**12, request_id))

    def run(self, write, expect=lambda answer: None):
        """Events that were owed come first, then `expect` tells the model, then the rest."""
        answer, events = self.store.run(write)
        while events and self.was_owed(events[0]):
            self.follow(events.pop(0))
        expect(answer)
        self.model.advance(self.store.now)
        for event in events:
            self.follow(event)
        self.turns.note_claimable(one for one in self.told if one.state == "queued")
        return answer

    def was_owed(self, event):
        """Whether a timer, a budget or a cancel from above was due to make it anyway."""
        work = self.model.stored.get(event.operation.id)
        if event.cause == CAUSE_CANCEL:
            return work.stopped_by and not work.done
        return event.cause == CAUSE_TIMER and (work.done or not event.operation.done)

    def follow(self, event):
        operation, work = event.operation, self.model.stored[event.operation.id]
        if event.cause == CAUSE_CANCEL and not work.grace_ends:
            assert not work.done
            assert operation.cancel_detail.reason.split()[0] in work.stopped_by
            self.seen["cancel from above", state_name(operation.state)] += 1
            work.cancel(self.store.now)
        self.told[work] = operation
        if operation.done:
            self.check_ending(work, operation)
            work.commit_ending()

    def create(self, specs, *, claimed):
        write = creating_write(specs[0], LEASE if claimed else None)
        if len(specs) > 1:
            validated = (creating_write(spec).validated for spec in specs)
            placed = [one._replace(field=f"specs[{n}]") for n, one in enumerate(validated)]
            write = CreateMany(SCOPE, placed, SERVER, None)

        def expect(answer):
            if refusal := self.model.refusal(specs):
                place, errors = refusal
                assert isinstance(answer, errors)
                assert answer.field.startswith("spec." if len(specs) == 1 else f"specs[{place}].")
                self.seen[type(answer)] += 1
                return
            assert not isinstance(answer, CallError)
            first, *_ = [self.model.create(spec) for spec in specs]
            if claimed and first.account not in self.full_accounts():
                self.hand_over(first, answer.claim_token)
            elif claimed:
                assert not answer.claim_token
                reserved.append(first)

        reserved = []
        self.run(write, expect)
        # The model leaves out reservations.
        for work in reserved:
            self.cancel(work)
        for spec in specs:
            assert self.exists(spec["id"]) == (spec["id"] in self.model.stored)

    def repeat_create(self, work):
        if work not in self.reruns.values():
            assert self.run(creating_write(work.spec)).operation.id == work.id
            self.check(work)

    def rerun(self, work):
        # The model leaves out the wait of a rerun whose original is winding down.
        if work in self.reruns or work.winds_down_until:
            return
        record, _ = self.store.read(queries.read_operation, key(work.id))
        spec = lifecycle.spec_of(record, None)
        spec.id = f"op{next(self.numbers)}"

        def expect(answer):
            assert isinstance(answer, WrongState) != work.done
            if work.done:
                self.reruns[work] = again = self.model.rerun(work, spec.id)
                self.seen["rerun", bool(work.parent), bool(again.parent)] += 1
                self.check(again)

        validated = ValidatedSpec(spec, digest(spec), "id")
        self.run(CreateRerun(key(work.id), validated, False, SERVER, None), expect)

    def claim(self, fields, matches):
        selection = Selection(*map(frozenset, SCOPE), states=frozenset({pb.STATE_QUEUED}), **fields)
        wanted = list(filter(matches, self.model.stored.values()))
        full = self.full_accounts()
        due = [work for work in wanted if work.account not in full and self.is_plainly_queued(work)]
        taken = []

        def free():
            full = self.full_accounts()
            return [one for one in due if one.account not in full and self.model.is_claimable(one)]

        def expect(result):
            for claim in result.claims:
                taken.append(work := self.model.stored[claim.operation.id])
                if not selection.ids:
                    choices = sorted({work, *free()}, key=wanted.index)
                    self.turns.note_claimable(choices)
                    self.turns.check(work, choices, one_name=bool(selection.names))
                self.hand_over(work, claim.claim_token)

        terms = ClaimTerms(selection, LeaseTerms("", LEASE))
        claim_next(self.store, terms, lambda write: self.run(write, expect))
        assert taken or not free()
        return taken

    def is_plainly_queued(self, work):
        """A late timer may yet queue a retry, or stop a machine in time for a group's budget."""
        counted = (one for group in work.groups for one in self.model.counted_in(group))
        return self.told[work].state == pb.STATE_QUEUED and all(map(self.is_up_to_date, counted))

    def slots_taken(self, account):
        """By the events so far. Work that has had none is being created."""
        held = (work for work in self.told if work.account == account and self.is_held(work))
        return sum(
            all(one in self.told and self.told[one].done for one in work.tree[1:]) for work in held
        )

    def full_accounts(self):
        return {name for name in ACCOUNTS if self.slots_taken(name) >= self.model.limit_of(name)}

    def hand_over(self, work, token):
        assert token
        assert self.model.is_claimable(work)
        assert work.account not in self.full_accounts()
        work.claim(self.store.now)
        self.tokens[work] = token

    def report(self, work, updates):
        now, is_spend = self.store.now, all("spend" in update for update in updates)

        def expect(answer):
            self.check_not_owed_a_cancel(work)
            assert isinstance(answer, CallError) != bool(work.lease_ends or is_spend)
            if not isinstance(answer, CallError):
                self.seen["late spend"] += work.done
                work.lease_ends = work.lease_ends and now + LEASE
                for update in updates:
                    work.report(update, now)

        self.run(reporting_write(work.id, updates=updates, claim_token=self.tokens[work]), expect)
        self.check(work)

    def cancel(self, work):
        self.seen["cancel of finished work"] += work.done and not all(one.done for one in work.tree)
        write = ApplyCommand(key(work.id), lifecycle.Cancel())
        self.run(write, lambda _: work.cancel(self.store.now))
        self.check(work)

    def cancel_group(self, group):
        for work in self.model.counted_in(group):
            work.cancel(self.store.now)
        position, through = 0, self.store.log[-1].revision
        while position is not None:
            write = cancel_slice(Owner(group, *SCOPE), position, through, lifecycle.Cancel())
            position = self.run(write)

    def set_group(self, group, budget, paused):
        owner, limits = Owner(group, *SCOPE), pb.GroupLimits(budget_usd=budget, paused=paused)

        def expect(is_set):
            if is_set:
                self.model.group_budgets[group] = Fraction(budget)
                (self.model.paused.add if paused else self.model.paused.discard)(group)

        while not self.run(set_limits(owner, limits, (), Principal("")), expect):
            pass
        self.run(park_members(owner))
        self.run(park_descendants(owner, 0))

    def set_account(self, account, limit):
        self.model.account_limits[account] = limit
        if limit is None:
            del self.model.account_limits[account]
        self.run(set_account(gate_named(SCOPE, account), limit))

    def forget(self, age):
        """Work whose ending a timer has yet to record may stay."""
        expired = (work for work in self.model.stored.values() if self.model.is_expired(work, age))
        due = [work for work in expired if all(map(self.is_up_to_date, work.tree))]
        write = ForgetOperations(age)
        while self.run(write):
            pass
        for work in list(self.model.stored.values()):
            if self.exists(work.id):
                assert work not in due
            else:
                assert self.model.is_expired(work, age)
                del self.model.stored[work.id]
                self.seen["deleted", bool(work.parent)] += 1

    def pause(self, length):
        self.store.now += length
        self.model.advance(self.store.now)

    def fire_timers(self):
        return self.run(FireTimers())

    def settle(self):
        for _ in range(1000):
            if self.fire_timers() != 0:
                break
        else:
            raise AssertionError("the timers never come to rest")
        for work in self.model.stored.values():
            self.check_not_owed_a_cancel(work)
            self.check(work)
            if work.state == "queued":
                self.check_blocker(work)

    def exists(self, id):
        return self.store.read(queries.find_record, key(id)) is not None

    def is_held(self, work):
        return any(map(self.told[work].HasField, ("holder", "winding_down_until")))

    def is_up_to_date(self, work):
        """Whether the server has recorded all that the model knows of."""
        told = self.told[work]
        found = state_name(told.state), told.attempt, told.HasField("winding_down_until")
        return found == (work.state, work.attempt, bool(work.winds_down_until))

    def check(self, work):
        operation = self.store.get(work.id)
        assert (state_name(operation.state), operation.attempt) == (work.state, work.attempt)
        assert (micros(operation.winding_down_until) or None) == work.winds_down_until
        assert (operation.account, operation.tags) == (work.account, work.tags)
        above = (work.parent.id, work.root.id) if work.parent else ("", "")
        assert (operation.parent_id, operation.root_id) == above
        assert work.done or operation.cancel_requested == bool(work.grace_ends)

    def check_not_owed_a_cancel(self, work):
        assert not work.stopped_by or work.done or work.grace_ends

    def check_blocker(self, work):
        operation, spent = self.store.get_whole(work.id), self.model.spent_groups(work)
        assert (operation.queue_reason == pb.QUEUE_REASON_BUDGET) == bool(spent)
        assert not spent or (operation.blocker.group_id or work.group) in spent
        is_full = work.account in self.full_accounts()
        waits = is_full and not spent and work.group not in self.model.paused
        assert operation.blocker.account == (work.account if waits else "")
        self.seen["waits for its account"] += waits

    def check_ending(self, work, operation):
        assert state_name(operation.state) == work.state
        assert micros(operation.ended_at) == work.ended_at
        assert operation.failure.code in work.codes
        self.seen[operation.failure.code, bool(work.parent)] += 1

    def check_totals(self):
        """While a timer or a sweep is behind, only the counts can be held to what was told."""
        for work in self.model.stored.values():
            if len(work.tree) > 1:
                tree = self.store.get_whole(work.id).tree
                self.check_total(tree, work.tree, work.tree)
                assert tree.done == all(self.told[one].done for one in work.tree)
                assert tree.failures == self.failures(work)
        for id in self.model.group_budgets:
            group = self.store.read(queries.read_group, SCOPE, id, self.store.clock)
            members = self.model.members(id)
            self.check_total(group, members, self.model.counted_in(id))
            assert group.active == sum(self.is_held(work) for work in members)
        for account in self.store.read(read_accounts, [gate_named(SCOPE, it) for it in ACCOUNTS]):
            assert account.active == self.slots_taken(account.name)

    def failures(self, work):
        children = [one for one in work.tree if one.parent is work]
        kept = [one for one in children if self.reruns.get(one) not in children]
        failed = self.told[work].done and state_name(self.told[work].state) != "succeeded"
        return failed + sum(map(self.failures, kept))

    def check_total(self, total, members, counted):
        states = Counter(state_name(self.told[work].state) for work in members)
        assert (total.total, +Counter(total.counts)) == (len(members), states)
        if all(map(self.is_up_to_date, counted)):
            assert total.cost_usd == shown(self.model.cost(counted))
            assert Fraction(total.net_charged_points or 0) == sum(work.points for work in counted)
        else:
            self.seen["behind"] += 1

    def check_usage(self):
        now, expected = self.store.now, Counter()
        for work in self.model.everything:
            expected[work.root.spec["name"]] += work.cost(now)
        period = Period(0, now + 1, Calendar("", ""))
        report = UsageReport(Selection(*map(frozenset, SCOPE)), period, ["root_name"], now)
        while not self.store.read(report.step):
            pass
        sums = report.sums.items()
        found = {name: Fraction(cost, 10**18 * HOUR) for (name,), (cost, *_) in sums}
        assert Counter(found) == expected
