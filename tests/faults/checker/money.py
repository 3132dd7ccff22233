"""Conserved: the books, worked out again in fractions from what was ordered and reported."""

import math
from bisect import bisect_right
from collections import defaultdict
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

from runwatch.v1.event_pb2 import CAUSE_CREATE, CAUSE_REPORT
from tests.faults.checker.evidence import micros, scope_of
from tests.faults.history import SECOND

_HOUR = 3600 * SECOND


@lru_cache(maxsize=10_000)
def _exact(text):
    return Fraction(text or 0)


def _shown(amount):
    return str(Decimal(amount.numerator) / amount.denominator)


def conserved(evidence):
    movements = defaultdict(list)
    for key, story in evidence.stories.items():
        yield from _cost_adds_up(evidence, story)
        if story[0].operation.HasField("generation"):
            yield from _settlement_adds_up(evidence, story, movements[key[:2]])
    asked = evidence.answered("GetBalance") + evidence.answered("Grant")
    for scope in {scope_of(call.request) for call in asked}:
        books = _Books(evidence, scope, movements[scope])
        for call in asked:
            if scope_of(call.request) == scope:
                yield from ((scope, problem) for problem in books.audit(call))


def _updates(evidence, change):
    writes = evidence.writes.get((CAUSE_REPORT, change.stamp))
    return writes[0].command.updates if writes and change.event.cause == CAUSE_REPORT else ()


def _cost_adds_up(evidence, story):
    spent = {}
    for change in story:
        operation = change.operation
        for update in _updates(evidence, change):
            if update.HasField("spend"):
                account = (change.before.attempt, update.spend.key)
                spent[account] = max(spent.get(account, 0), _exact(update.spend.cost_usd))
        cost = sum(spent.values())
        for machine in operation.job.machines:
            until = micros(machine.down_at) if machine.HasField("down_at") else change.at
            cost += _exact(machine.cost_per_hour) * (until - micros(machine.up_at)) / _HOUR
        rounded = Fraction(math.floor(cost * 10**6 + Fraction(1, 2)), 10**6)
        if _exact(operation.cost_usd) != rounded:
            problem = f"it costs ${operation.cost_usd}, not ${_shown(rounded)}"
            yield change.key, f"at revision {change.revision} {problem}"
            return


def _settlement_adds_up(evidence, story, movements):
    """Also adds to `movements` what each event should have done to the balance."""
    orders = evidence.writes.get((CAUSE_CREATE, story[0].stamp))
    order = orders[0].command.generation if orders else story[0].operation.generation.spec
    price, count = _exact(order.points_per_image), order.image_count
    settled, previous = {}, 0
    for change in story:
        for update in _updates(evidence, change):
            if update.HasField("image"):
                points = _exact(update.image.points) if update.image.points else price
                settled.setdefault(update.image.index, points)
            elif update.HasField("failed_image"):
                settled.setdefault(update.failed_image.index, 0)
        if change.operation.done:
            settled = dict.fromkeys(range(count), 0) | settled
        net = sum(settled.values()) + price * (count - len(settled))
        if net != previous:
            movements.append((change.revision, change.at, net - previous))
        previous = net

        task, where = change.operation.generation, f"at revision {change.revision}"
        books = task.settlement
        stated = (books.charged_points, books.refunded_points, books.net_charged_points)
        if tuple(map(_exact, stated)) != (price * count, price * count - net, net):
            problem = f"charged, refunded and net are {stated}; net should be {_shown(net)}"
            yield change.key, f"{where}, {problem}"
        if sorted(image.index for image in (*task.images, *task.failed_images)) != sorted(settled):
            yield change.key, f"{where}, an image is settled twice or not at all"


class _Books:
    def __init__(self, evidence, scope, movements):
        self._evidence = evidence
        # By request_id: the points, and when it was first sent and first answered.
        self._grants = {}
        for call in evidence.calls["Grant"]:
            if scope_of(call.request) == scope and not call.refused:
                request = call.request
                new = [_exact(request.points), call.sent_at, math.inf]
                grant = self._grants.setdefault(request.request_id, new)
                grant[2] = min(grant[2], call.ended_at if call.ok else math.inf)
        self._revisions, self._times, self._charged = [], [], [0]
        for revision, at, points in sorted(movements) if self._grants else ():
            self._revisions.append(revision)
            self._times.append(at)
            self._charged.append(self._charged[-1] + points)

    def audit(self, call):
        """The balance must be the true one of some moment during the call."""
        balance, where = call.response.balance, f"{call.method} on server {call.server}"
        granted, charged = _exact(balance.granted_points), _exact(balance.net_charged_points)
        if not 0 <= _exact(balance.remaining_points) == granted - charged:
            yield f"{where}: {balance.remaining_points} remain, not {_shown(granted - charged)}"

        certain, possible = 0, {0}
        for points, sent_at, answered_at in self._grants.values():
            if answered_at < call.sent_at or answered_at == call.ended_at:
                certain += points
            elif sent_at < call.ended_at:
                possible |= {others + points for others in possible}
        if granted - certain not in possible:
            yield f"{where}: {balance.granted_points} points granted, not {_shown(certain)}"

        first = bisect_right(self._revisions, self._evidence.known_head(call.sent_at))
        last = bisect_right(self._times, call.ended_at)
        if charged not in self._charged[first : last + 1]:
            expected = _shown(self._charged[last])
            yield f"{where}: {balance.net_charged_points} points charged, not {expected}"
