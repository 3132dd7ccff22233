"""What an operation must cost and when its timers must fire, worked out apart from the server.

It shares no code with the server. Money is in exact fractions and time in microseconds. It is
told of the updates that were accepted, and learns from events only which state follows.
"""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction

from runwatch.v1 import operation_pb2 as pb

SECOND = 10**6
HOUR = 3600 * SECOND
AT_WORK = (pb.STATE_STARTING, pb.STATE_RUNNING)


def shown(dollars):
    """Rounded half up to six decimals."""
    millionths = math.floor(dollars * 10**6 + Fraction(1, 2))
    return f"{millionths // 10**6}.{millionths % 10**6:06}"


def length(value):
    return value // timedelta(microseconds=1)


@dataclass
class Machine:
    attempt: int
    rate: Fraction
    up: int
    down: int | None = None


@dataclass
class Claim:
    token: str
    lease: int
    heard: int


class Model:
    def __init__(self, spec, now, metered):
        self.id, self.policy, self.created = spec["id"], spec["policy"], now
        self.kind = next(kind for kind in ("run", "job", "generation") if kind in spec)
        order = spec.get("generation", {})
        self.price = Fraction(order.get("points_per_image", 0))
        self.image_count = order.get("image_count", 0)
        self.metered, self.account = metered, spec.get("account", "")
        self.refunded_later = self.adjustment = 0
        self.points_by_index = {}
        self.machines = []
        # By attempt and key; `late` is the part of it that came after the ending, by attempt.
        self.spend, self.late = {}, Counter()
        self.state, self.attempt, self.ending = pb.STATE_QUEUED, 1, None
        self.claim, self.tokens, self.cancelled_at = None, [], None
        # The attempt of each token, and the token that is winding down.
        self.attempt_of, self.stopping, self.stopping_since = {}, None, 0
        self.active_at = None
        self.approval_expiry = self.last_report = None
        # What the attempt has used of each limit, and which one it has been using since when.
        self.used = {"max_runtime": 0, "capacity_wait": 0}
        self.using, self.since = "capacity_wait", now

    def cost(self, now, attempt=None):
        costs = [(number, total) for (number, _), total in self.spend.items()]
        for machine in self.machines:
            until = now if machine.down is None else machine.down
            costs.append((machine.attempt, machine.rate * Fraction(until - machine.up, HOUR)))
        return sum(dollars for number, dollars in costs if attempt in (None, number))

    def final_cost(self, now, attempt=None):
        return self.cost(now, attempt) - (self.late[attempt] if attempt else self.late.total())

    @property
    def has_every_image(self):
        return self.kind == "generation" and len(self.points_by_index) == self.image_count

    @property
    def ended_at(self):
        return self.ending.ended_at.ToMicroseconds()

    def net_points(self):
        pending = 0 if self.ending else self.image_count - len(self.points_by_index)
        return sum(self.points_by_index.values()) + pending * self.price

    def kept_points(self):
        return self.net_points() - self.refunded_later

    def accept(self, update, now, token):
        ((name, content),) = update.items()
        at = min(now, content["at"].ToMicroseconds()) if "at" in content else now
        if name == "spend":
            key = self.attempt_of.get(token, self.attempt), content["key"]
            known = self.spend.get(key, 0)
            so_far = known + Fraction(content.get("add_usd", 0))
            self.spend[key] = max(so_far, Fraction(content.get("cost_usd", 0)))
            if self.ending or self.has_every_image:
                self.late[key[0]] += self.spend[key] - known
        elif name == "release" and token == self.stopping:
            self.finish_stopping(now)
        elif self.ending:
            return
        elif name == "machine_up":
            self.stop_machine(at)
            at = max([at, *(machine.down for machine in self.machines)])
            self.machines.append(Machine(self.attempt, Fraction(content["cost_per_hour"]), at))
        elif name == "machine_down":
            self.stop_machine(at)
        elif name == "image":
            points = Fraction(content["points"] or self.price)
            self.points_by_index.setdefault(content["index"], points)
        elif name == "failed_image":
            self.points_by_index.setdefault(content["index"], 0)

    def finish_stopping(self, at):
        self.stopping, self.since = None, max(self.since, at)

    def note_activity(self, now):
        self.active_at = self.active_at and now

    def stop_machine(self, at):
        for machine in self.machines:
            if machine.down is None:
                machine.down = max(at, machine.up)

    def follow(self, operation, at):
        if self.using and not self.stopping:
            self.used[self.using] += max(0, at - self.since)
        if operation.attempt != self.attempt:
            self.used = dict.fromkeys(self.used, 0)
        retried = operation.attempt != self.attempt
        if operation.state not in (*AT_WORK, pb.STATE_AWAITING_APPROVAL):
            self.active_at = None
        elif operation.state in AT_WORK and operation.state != self.state:
            self.active_at = at
        self.state, self.attempt = operation.state, operation.attempt
        self.using, self.since = "max_runtime" if self.state in AT_WORK else None, at
        if self.state == pb.STATE_QUEUED:
            if operation.queue_reason == pb.QUEUE_REASON_RETRY:
                self.using = "capacity_wait"
                self.since = max(at, operation.next_attempt_at.ToMicroseconds())
            elif operation.queue_reason in (0, pb.QUEUE_REASON_NO_CAPACITY):
                self.using = "capacity_wait"
        self.approval_expiry = None
        if self.state == pb.STATE_AWAITING_APPROVAL:
            self.approval_expiry = operation.run.approvals[-1].expires_at.ToMicroseconds()
        if self.state not in AT_WORK:
            self.stop_machine(at)
        # A holder that did not give up its claim itself has had the work taken from it.
        if (operation.done or retried) and self.claim and self.policy["cancel_grace"]:
            self.stopping, self.stopping_since = self.claim.token, at
        if not operation.HasField("holder"):
            self.claim = None
        if operation.done:
            self.ending = self.ending or operation

    def timers(self, outage_ended):
        """The moment of each, by the failure code that it gives."""

        def spared(begun, span):
            return outage_ended + max(span, 5 * SECOND) if begun < outage_ended else begun + span

        policy, timers = self.policy, {}
        if self.stopping:
            timers["wound_down"] = spared(self.stopping_since, length(policy["cancel_grace"]))
        if self.ending:
            return timers
        if "timeout" in policy:
            timers["deadline"] = self.created + length(policy["timeout"])
        if self.using in policy and not self.stopping:
            code = "max_runtime" if self.using == "max_runtime" else "no_capacity"
            timers[code] = self.since + length(policy[self.using]) - self.used[self.using]
        machine = self.machines[-1] if self.machines else None
        if machine and machine.down is None and machine.rate:
            left = Fraction(policy["budget_usd"]) - self.cost(machine.up)
            timers["budget_reached"] = machine.up + math.ceil(left / machine.rate * HOUR)
        if self.approval_expiry:
            timers["approval_expired"] = self.approval_expiry
        if self.claim:
            timers["worker_lost"] = spared(self.claim.heard, self.claim.lease)
        if self.cancelled_at:
            timers["grace"] = spared(self.cancelled_at, length(policy["cancel_grace"]))
        elif "stall_timeout" in policy and self.state in AT_WORK:
            timers["stalled"] = spared(self.active_at, length(policy["stall_timeout"]))
        return timers
