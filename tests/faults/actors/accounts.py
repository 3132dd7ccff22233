"""Those who order and do customers' work under their accounts' limits, and change those."""

import time

from tests.faults import stamps
from tests.faults.actors import work

# Only customers and trees have accounts here, so its default holds back no other work.
SCOPE = work.FREE


def serve_a_customer(caller):
    """Races the workers and the other such callers for the account's slots."""
    order = _Order(caller)
    steps = [*[order.claim] * 3, order.add_a_child, order.finish, order.read]
    order.change_limit()
    order.place()
    for step in [order.claim, order.read, *caller.random.choices([*steps, order.relay], k=6)]:
        caller.move()
        step()
    caller.call("CancelGroup", SCOPE, group_id=order.group)
    while order.held:
        order.finish()
    time.sleep(0.5)


def set_limit(caller, account, limit):
    change = {"clear": ["max_parallel"]} if limit is None else {"max_parallel": limit}
    caller.call("SetAccount", SCOPE, account=account, **change)


class _Order:
    def __init__(self, caller):
        self._caller, self._random = caller, caller.random
        # An unanswered change leaves a limit in doubt for good, so the account is often replaced.
        self._account = f"tenant-{int(time.monotonic() / 5)}"
        self.group, self.held, self._ids = caller.unique(), [], []

    def change_limit(self):
        if self._caller.chance(0.2):
            set_limit(self._caller, "*", self._random.randint(1, 2))
        elif self._caller.chance(0.5):
            set_limit(self._caller, self._account, self._random.choice([None, 0, 1, 1, 2, 3]))

    def place(self):
        specs = [stamps.on_spec(self._new_spec(), self.group, place) for place in range(4)]
        self._call("BatchCreate", specs=specs, request_id=self.group)

    def claim(self):
        stamp, filter = self._caller.unique(), {"account": self._account}
        fields = {"filter": filter, "lease": stamps.lease(stamp, 2), "request_id": stamp}
        answer = self._call("BatchClaim", max_count=self._random.randint(1, 3), **fields)
        for claim in answer.claims if answer else ():
            self._hold(claim)

    def add_a_child(self):
        """It may be given the slot that its parent gives up in the same commit."""
        if self.held:
            stamp = self._caller.unique()
            # A child may not name a lock of the work above it.
            below = {"parent_id": self.held[-1].id, "locks": []}
            spec = stamps.on_spec(self._new_spec() | below, stamp)
            lease = stamps.lease(stamp, 2)
            self._hold(self._call("Create", spec=spec, lease=lease, request_id=stamp))

    def finish(self):
        if self.held:
            ending = stamps.report(self._caller.unique(), {"fail": {"code": "unwanted"}})
            self._caller.call("Report", **self.held.pop().address, **ending)

    def relay(self):
        """A report without a claim takes a slot even if none is free."""
        report = stamps.report(self._caller.unique(), {"start": {}})
        self._call("Report", id=self._random.choice(self._ids), **report)

    def read(self):
        self._call("BatchGet", ids=self._ids)
        self._call("ListAccounts", accounts=[self._account])

    def _hold(self, claim):
        if claim and claim.claim_token:
            self.held.append(work.Task.of(self._random, claim.operation, claim.claim_token))

    def _new_spec(self):
        self._ids.append(id := self._caller.unique())
        spec = work.new_spec(self._random, work.LIMITED, SCOPE)
        spec |= {"id": id, "account": self._account, "group_id": self.group}
        return spec | work.new_limits(self._random) if self._caller.chance(0.3) else spec

    def _call(self, method, **fields):
        return self._caller.call(method, SCOPE, **fields).response
