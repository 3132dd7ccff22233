"""A worker that mostly behaves. It also walks away, ignores cancels and uses claims it has lost.

When its work is taken away it goes on for a few steps, and then mostly releases.
"""

import time
from collections import deque

from runwatch.v1 import operation_pb2 as pb
from tests.faults import stamps
from tests.faults.actors import stopping, work

_HAND = 8
_CLAIMED = [work.QUEUED, work.LIMITED]
_HELD = (pb.STATE_STARTING, pb.STATE_RUNNING, pb.STATE_AWAITING_APPROVAL)


class Worker:
    def __init__(self, caller, workspace):
        self._caller, self._random = caller, caller.random
        self._everywhere = {"workspace": workspace, "environment": "*"}
        self._scopes = [scope for scope in work.SCOPES if scope["workspace"] == workspace]
        self._hand = []
        # The scope and the id of each operation that is reserved for this worker.
        self._reserved = deque()
        # What it has still to send for work that was taken away.
        self._stopping = deque()
        self._given_up = deque(maxlen=20)
        self._answered = deque(maxlen=30)

    def step(self):
        caller = self._caller
        for _ in range(min(2, _HAND - len(self._hand))):
            self._take_work()
        if self._reserved and caller.chance(0.5):
            self._take_turn(*self._reserved.popleft())
        if self._hand:
            self._report()
        if self._hand and caller.chance(0.3):
            self._append(self._random.choice(self._hand))
        if self._hand and caller.chance(0.1):
            self._start_children(self._random.choice(self._hand))
        if self._hand and caller.chance(0.2):
            self._heartbeat()
        if self._hand and caller.chance(0.2):
            caller.move()
            task = self._random.choice(self._hand)
            caller.call("Get", task.scope, id=task.id)
        if self._hand and caller.chance(0.05):
            ids = [task.id for task in (*self._hand, *self._given_up)]
            caller.call("BatchGet", self._random.choice(self._scopes), ids=ids)
        if self._hand and caller.chance(0.02):
            self._abandon(self._random.choice(self._hand))
        for _ in range(min(3, len(self._stopping))):
            self._send(*self._stopping.popleft())
        if self._given_up and caller.chance(0.15):
            self._use_old_claim()
        if self._answered and caller.chance(0.15):
            method, scope, fields = self._random.choice(self._answered)
            caller.call(method, scope, **fields)

    def _take_work(self):
        caller, random = self._caller, self._random
        wanted = {"filter": {"names": _CLAIMED}, "wait_seconds": int(not self._hand)}
        if caller.chance(0.6):
            self._hold(self._write("Claim", self._everywhere, self._new_lease() | wanted))
        elif caller.chance(0.5):
            fields = self._new_lease() | wanted | {"max_count": random.randint(1, 4)}
            response = self._write("BatchClaim", self._everywhere, fields)
            for claim in response.claims if response else ():
                self._hold(claim)
        elif caller.chance(0.7):
            self._create(random.choice(self._scopes), self._new_lease())

    def _create(self, scope, fields):
        if self._caller.chance(0.5) and len(self._reserved) < 2:
            # Other workers claim this name, and must leave it alone while it is reserved.
            spec = work.new_spec(self._random, work.LIMITED, scope) | work.new_limits(self._random)
            spec["group_id"] = work.CROWDED
        else:
            spec = work.new_spec(self._random, work.TRACKED, scope)
            # A retry would wait for a worker that never comes.
            spec["policy"] |= {"max_attempts": 1, "timeout": work.duration(10)}
        fields["spec"] = stamps.on_spec(spec, fields["request_id"])
        response = self._write("Create", scope, fields)
        if not self._hold(response) and response and response.operation.reserved_by:
            self._reserved.append((scope, response.operation.id))

    def _start_children(self, task):
        """For any worker to claim. Some are in their parent's group, which must count them once."""
        if not task.is_near_the_top:
            return
        caller, stamp, specs = self._caller, self._caller.unique(), []
        for place in range(self._random.choice([1, 1, 3])):
            spec = work.new_child(self._random, work.LIMITED, task.scope, task.id)
            spec["group_id"] = task.group_id * caller.chance(0.3)
            specs.append(stamps.on_spec(spec, stamp, place))
        if len(specs) == 1:
            self._write("Create", task.scope, {"spec": specs[0], "request_id": stamp})
        else:
            self._write("BatchCreate", task.scope, {"specs": specs, "request_id": stamp})

    def _take_turn(self, scope, id):
        wanted = {"filter": {"ids": [id]}, "wait_seconds": int(not self._hand)}
        response = self._write("Claim", scope, self._new_lease() | wanted)
        if not self._hold(response) and self._caller.chance(0.9):
            self._reserved.append((scope, id))

    def _new_lease(self):
        stamp, seconds = self._caller.unique(), self._random.choice([1, 1, 2])
        return {
            "request_id": stamp,
            "lease": stamps.lease(stamp, seconds, self._caller.chance(0.5)),
        }

    def _hold(self, claim):
        """Returns whether there was a claim. A few are dropped, as if the answer had been lost."""
        if claim is None or not claim.claim_token:
            return False
        if self._caller.chance(0.98):
            self._hand.append(work.Task.of(self._random, claim.operation, claim.claim_token))
        return True

    def _report(self):
        tasks = [task for task in self._hand if not self._drags_its_feet(task)]
        if not tasks:
            time.sleep(0.05)
        elif self._caller.chance(0.4):
            task = self._random.choice(tasks)
            report = self._next_report(task) | {"reserve": self._caller.chance(0.5)}
            response = self._write("Report", report.pop("scope"), report)
            self._learn(task, response and response.operation)
            if response and response.operation.reserved_by:
                self._reserved.append((task.scope, task.id))
        else:
            reports = [self._next_report(task) for task in tasks]
            response = self._write("BatchReport", self._everywhere, {"reports": reports})
            for task, outcome in zip(tasks, response.outcomes, strict=True):
                self._learn(task, None if outcome.code else outcome)

    def _drags_its_feet(self, task):
        if task.cancel_requested:
            return task.ignores_cancel
        return task.state == pb.STATE_AWAITING_APPROVAL and self._caller.chance(0.7)

    def _next_report(self, task):
        return task.next_report(self._random, self._caller.unique())

    def _learn(self, task, status):
        # Its own spend may have reached a budget.
        if status is None or status.state == pb.STATE_FAILED:
            self._stop(task)
        elif status.state not in _HELD:
            self._give_up(task)
        else:
            task.state, task.cancel_requested = status.state, status.cancel_requested
            if task.kind == pb.KIND_GENERATION and not task.images:
                # Only when the answer to a repeat shows another worker's claim.
                self._give_up(task)

    def _heartbeat(self):
        tokens = [task.claim_token for task in self._hand]
        response, _ = self._caller.call("Heartbeat", self._everywhere, claim_tokens=tokens)
        self._heed(response)
        if self._caller.chance(0.1):
            (other,) = set(work.WORKSPACES) - {self._everywhere["workspace"]}
            self._caller.call("Heartbeat", None, token=other, claim_tokens=tokens)

    def _heed(self, renewed):
        for task in list(self._hand):
            task.cancel_requested |= task.claim_token in renewed.cancel_requested_tokens
            if task.claim_token in renewed.lost_tokens:
                self._stop(task)

    def _use_old_claim(self):
        task = self._random.choice(self._given_up)
        if self._caller.chance(0.3):
            self._caller.call("Heartbeat", task.scope, claim_tokens=[task.claim_token])
        elif self._caller.chance(0.1):
            # This token was never that operation's.
            other = self._random.choice(self._given_up)
            report = stamps.spend(self._caller.unique()) | {"claim_token": other.claim_token}
            self._send("Report", task.address | report)
        elif self._caller.chance(0.7):
            self._send(*stopping.next_write(self._caller, task))
        else:
            report = stamps.report(self._caller.unique(), {"fail": {"code": "late"}})
            self._caller.call("Report", **task.address, **report)

    def _append(self, task):
        output = stamps.append(self._caller.unique(), *work.new_output(self._random))
        self._write("Append", task.scope, {"id": task.id, "claim_token": task.claim_token} | output)

    def _stop(self, task):
        self._give_up(task)
        for _ in range(self._random.randint(0, 3)):
            self._stopping.append(stopping.next_write(self._caller, task))
        if self._caller.chance(0.7):
            self._stopping.append(stopping.release(self._caller, task))

    def _send(self, method, fields):
        self._write(method, fields.pop("scope"), fields)

    def _abandon(self, task):
        self._give_up(task)

    def _give_up(self, task):
        self._hand.remove(task)
        self._given_up.append(task)

    def _write(self, method, scope, fields):
        response, _ = self._caller.call(method, scope, **fields)
        if response is not None and ("Claim" not in method or response.ListFields()):
            self._answered.append((method, scope, fields))
        return response
