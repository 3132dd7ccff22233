"""What blocks queued work, worked out from the contract and the events, apart from the server."""

import math
from collections import Counter

from runwatch.v1 import operation_pb2 as pb

KEPT_FOR = 60 * 10**6
DEFAULT = "*"


def is_at_work(operation):
    return operation.state in (pb.STATE_STARTING, pb.STATE_RUNNING)


def is_active(operation):
    return is_at_work(operation) or operation.HasField("winding_down_until")


def rank(operation):
    return -operation.priority, int(operation.id.removeprefix("op"))


class Model:
    def __init__(self):
        # By id and the oldest first, each as its latest event has it.
        self.operations = {}
        self.reserved, self.kept_until = set(), {}
        self.group_limits, self.account_limits = {}, {}
        # The groups that are paused, and those whose budget is reached.
        self.paused, self.spent = set(), set()
        # How much active work each group, account and lock has.
        self.in_group, self.in_account, self.holders = Counter(), Counter(), Counter()

    def follow(self, operation):
        id = operation.id
        before = self.operations.get(id, pb.Operation())
        self.operations[id] = operation
        change = is_active(operation) - is_active(before)
        self.in_group[operation.group_id] += change
        self.in_account[operation.account] += change
        self.holders.update(dict.fromkeys(operation.locks, change))
        if (operation.state, operation.attempt) != (before.state, before.attempt):
            self.kept_until.pop(id, None)
        if operation.state != pb.STATE_QUEUED:
            self.reserved.discard(id)

    def limit_of(self, account):
        limits = self.account_limits if account else {}
        return limits.get(account, limits.get(DEFAULT, math.inf))

    def blocker(self, operation):
        """The first that applies of all that can block it."""
        if operation.group_id in self.spent:
            return "budget"
        if any(self.holders[lock] for lock in operation.locks):
            return "held lock"
        if self._group_is_full(operation.group_id):
            return "group"
        if self._account_is_full(operation.account):
            return "account"
        return "kept lock" if self._kept_against(operation) else None

    def has_room(self, operation):
        """Whether nothing but locks can block it."""
        group = operation.group_id
        is_full = self._group_is_full(group) or self._account_is_full(operation.account)
        return not is_full and group not in self.spent

    def due(self, now):
        queued = (one for one in self.operations.values() if one.state == pb.STATE_QUEUED)
        due = (one for one in queued if one.next_attempt_at.ToMicroseconds() <= now)
        return [operation for operation in due if not is_active(operation)]

    def keep_locks(self, wanted, now):
        """A claim has found this work in the queue."""
        for operation in sorted((one for one in wanted if len(one.locks) > 1), key=rank):
            gains = len(operation.locks) > len(self._kept_against(operation))
            if gains and self.has_room(operation) and self.blocker(operation):
                self.kept_until[operation.id] = now + KEPT_FOR

    def give_up_locks(self, now):
        self.kept_until = {
            id: until
            for id, until in self.kept_until.items()
            if until > now and self.has_room(self.operations[id])
        }

    def _group_is_full(self, group):
        limit = self.group_limits.get(group, math.inf)
        return group in self.paused or self.in_group[group] >= limit

    def _account_is_full(self, account):
        return self.in_account[account] >= self.limit_of(account)

    def _kept_against(self, operation):
        keepers = (self.operations[id] for id in self.kept_until) if operation.locks else ()
        earlier = (one for one in keepers if rank(one) < rank(operation))
        return {lock for one in earlier for lock in one.locks} & set(operation.locks)
