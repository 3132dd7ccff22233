"""Limited, under any order of commands: a claim takes work that is free, and in its turn."""

from datetime import timedelta
from random import Random

import pytest

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.event_pb2 import CAUSE_REPORT, CAUSE_TIMER
from runwatch_server.common.selection import ACCOUNT_TAG
from runwatch_server.drivers import connect
from runwatch_server.kernel.queue import candidates
from tests.lifecycle import work as w
from tests.limits.machine import LEASE, Machine
from tests.limits.model import DEFAULT

GROUPS, GRACE = "ghijkl", timedelta(seconds=12)
# With no accounts the order is exact. A few accounts fill often, and dozens outrun the writer.
CUSTOMERS = [["", "ann", "ann", "bob", "cy"], ["", *(f"user{n}" for n in range(40))], [""]]
SPEC_CHOICES = {
    "group_id": ["", "", "", "g", "g", *GROUPS],
    "name": "ab",
    "priority": [0, 0, 1],
    "tags": [{}, {}, {"t": "1"}],
    "policy": [
        {"max_attempts": 3},
        {"timeout": timedelta(seconds=9), "cancel_grace": GRACE},
        {"max_attempts": 3, "stall_timeout": timedelta(seconds=6), "cancel_grace": GRACE},
    ],
}
# Batches are claimed only while no work needs several locks.
LOCKS = [
    [[], [], ["x"], ["y"], ["z"], *[["x", "z"], ["y", "z"]] * 2],
    [[], [], [], [], ["x"], ["y"]],
]
KINDS = [{"job": {}}, {"job": {}}, {"job": {}}, {"run": {}}]
FILTERS = [
    *[{}, {"names": frozenset("a")}] * 2,
    {"names": frozenset("ab")},
    {"group_id": "g"},
    {"tags": frozenset({("t", "1")})},
    {"names": frozenset("a"), "tags": frozenset({("t", "1")})},
    {"kinds": frozenset({pb.KIND_RUN})},
]
UPDATES = [w.exit_with(0), w.SUCCEED, w.RETRY, w.up("3600"), w.spend("4"), w.RELEASE]
RATES = ["7000", "0"]
# A seed also chooses the customers and the locks. These were picked for reaching the rarer paths.
SEEDS = [1, 18, 0, 9, 4, 5]


class Commands:
    """Draws small values that collide often."""

    def __init__(self, machine, seed):
        self.machine, self.pick = machine, Random(seed).choice
        self.accounts, self.locks = CUSTOMERS[seed % len(CUSTOMERS)], LOCKS[seed % len(LOCKS)]
        self.named = sorted(set(self.accounts) - {""})

    def step(self):
        often = [self.claim, self.report]
        sometimes = [self.create, self.create, self.pause, self.set_account, self.claim_by_id]
        seldom = [self.create_many, self.set_group, self.set_paused, self.cancel]
        self.pick(often * 5 + sometimes * 2 + seldom)()
        self.machine.note_claimable()
        self.machine.check_groups()
        self.machine.check_accounts(self.named)
        self.machine.check_blocker(self.which())

    def which(self):
        return self.pick(range(1000))

    def spec(self):
        spec = {name: self.pick(values) for name, values in SPEC_CHOICES.items()}
        spec |= {"account": self.pick(self.accounts), "locks": self.pick(self.locks)}
        return spec | self.pick(KINDS)

    def create(self):
        self.machine.create(self.spec(), self.pick([None, LEASE]))

    def create_many(self):
        """One account's backlog, or an order from each, in which a few differ from the rest."""
        spec, accounts = self.spec(), self.pick([self.accounts, [self.pick(self.accounts)]])
        specs = []
        for account in accounts * max(1, 20 // len(accounts)):
            one = self.spec() if self.pick(range(4)) == 0 else spec
            specs.append(
                one | {"name": spec["name"], "account": account, "locks": one["locks"][:1]}
            )
        self.machine.create_many(specs)

    def claim(self):
        filter, most = self.pick(FILTERS), self.pick([1, 1, 1, 4])
        if self.pick(range(12)) == 0:
            filter = filter | {"tags": frozenset({(ACCOUNT_TAG, self.pick(self.accounts))})}
        for _ in range(self.pick([1, 3]) if most == 1 else 1):
            self.machine.claim(filter, most, self.pick(RATES), raced=self.pick([False, True]))

    def claim_by_id(self):
        self.machine.claim_by_id(self.which(), self.pick(RATES))

    def report(self):
        self.machine.report(self.which(), self.pick(UPDATES), self.pick([False, False, True]))

    def cancel(self):
        self.machine.cancel(self.which())

    def pause(self):
        self.machine.pause(self.pick([1, 1, 7, 25]))

    def set_group(self):
        limit, budget = self.pick(range(4)), self.pick(["10", "30", "900"])
        self.machine.set_group(self.pick(GROUPS), limit, budget)

    def set_paused(self):
        self.machine.set_paused(self.pick(GROUPS), self.pick([False, False, True]))

    def set_account(self):
        account = self.pick([DEFAULT, self.pick(self.accounts) or DEFAULT])
        self.machine.set_account(account, self.pick([None, None, 0, 1, 1, 2, 5]))


def explore(database, seed, steps, seen):
    machine = Machine(database, seen)
    try:
        commands = Commands(machine, seed)
        machine.set_group("g", 1, "10")
        commands.create_many()
        for _ in range(steps):
            commands.step()
        machine.check_nothing_is_held_once_all_workers_are_silent()
        machine.check_accounts(commands.named)
    finally:
        machine.store.close()


@pytest.mark.slow
def test_limits_hold_accounts_take_turns_and_blocked_work_delays_nothing(db, backend, monkeypatch):
    # So dozens of accounts are enough to leave many claims to a reader.
    monkeypatch.setattr(candidates, "_STEPS_IN_THE_WRITER", 1)
    seen = set()
    with connect.connect(db, create=True) as database:
        connect.migrate(database)
        for seed in SEEDS if backend == "sqlite" else SEEDS[:2]:
            explore(database, seed, 120, seen)
    assert {
        "account",
        ("a reader found an account's work", True),
        ("dozens took turns", True),
        ("batch", True),
    } <= seen
    assert backend == "postgres" or seen >= {
        *("group_budget_reached", "deadline", "budget", "held lock", "group", "kept lock"),
        *(("wound down", CAUSE_TIMER), ("wound down", CAUSE_REPORT)),
        *(("wound down as", pb.STATE_QUEUED), ("reserved behind", "account")),
        ("above its limit", True),
    }
