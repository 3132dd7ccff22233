"""What must become of trees of work, worked out from the contract and apart from the server.

Money is in exact fractions and time in microseconds. Timers and budgets act at their own moment,
in order. Two things are left to the server: when it commits an ending that a timer made, and when
the cancel from above that follows reaches each descendant.
"""

import math
from collections import defaultdict
from fractions import Fraction

from runwatch.shared.errors import InvalidField, LimitExceeded, NotFound, WrongState
from tests.lifecycle.model import HOUR, length

LEVELS = 16
LEASE = 40 * 10**6


class Work:
    def __init__(self, spec, parent, now):
        self.spec, self.id, self.policy, self.created_at = spec, spec["id"], spec["policy"], now
        self.ancestors = [parent, *parent.ancestors] if parent else []
        self.name, self.priority, self.group = spec["name"], 0, spec.get("group_id", "")
        self.groups = {work.group for work in (self, *self.ancestors)} - {""}
        self.account, self.tags = spec.get("account", ""), spec.get("tags", {})
        if parent:
            self.account, self.tags = self.account or parent.account, parent.tags | self.tags
        self.kind = next(kind for kind in ("run", "job", "generation") if kind in spec)
        # Itself and all that is below it, deleted or not.
        self.tree = [self]
        self.state, self.attempt, self.ended_at = "queued", 1, None
        # Where several budgets are reached at once, the failure may name any of them.
        self.codes = {""}
        self.lease_ends = self.grace_ends = self.winds_down_until = None
        # The ids of the ancestors whose cancel or ending it has to follow.
        self.stopped_by = set()
        self.paid, self.rate, self.up_at = Fraction(0), 0, now
        self.images = 0

    @property
    def parent(self):
        return self.ancestors[0] if self.ancestors else None

    @property
    def root(self):
        return self.ancestors[-1] if self.ancestors else self

    @property
    def done(self):
        return self.ended_at is not None

    @property
    def at_work(self):
        return self.state in ("starting", "running")

    @property
    def takes_children(self):
        return not (self.done or self.grace_ends or self.stopped_by)

    @property
    def points(self):
        order = self.spec.get("generation", {"image_count": 0, "points_per_image": 0})
        charged = self.images if self.done else order["image_count"]
        return charged * Fraction(order["points_per_image"])

    def cost(self, now):
        return self.paid + self.rate * (now - self.up_at) if self.rate else self.paid

    def set_machine(self, per_hour, now):
        self.paid, self.rate, self.up_at = self.cost(now), Fraction(per_hour) / HOUR, now

    def timers(self):
        timers = {
            "wound_down": self.winds_down_until,
            "worker_lost": self.lease_ends,
            "grace": None if self.done else self.grace_ends,
        }
        if "timeout" in self.policy and not self.done:
            timers["deadline"] = self.created_at + length(self.policy["timeout"])
        return [(at, name) for name, at in timers.items() if at]

    def fire(self, timer, now):
        if timer == "wound_down":
            self.winds_down_until = None
        elif timer == "deadline":
            self.end("timed_out", now, {timer})
        elif timer == "worker_lost":
            self.fail(timer, now, retryable=True)
        else:
            self.lease_ends = None
            self.end("cancelled", now)

    def claim(self, now):
        self.state, self.lease_ends = "starting" if self.kind == "job" else "running", now + LEASE

    def report(self, update, now):
        ((name, content),) = update.items()
        if name == "spend":
            self.paid += Fraction(content["add_usd"])
        elif name == "machine_up":
            self.set_machine(content["cost_per_hour"], now)
        elif name == "fail":
            self.fail(content["code"], now, content.get("retryable"))
        elif name == "image" and self.images + 1 < self.spec["generation"]["image_count"]:
            self.images += 1
        else:
            self.images += name == "image"
            self.lease_ends = None
            self.end("cancelled" if name == "cancelled" else "succeeded", now)

    def fail(self, code, now, retryable):
        self.lease_ends = None
        if retryable and self.attempt < self.policy["max_attempts"] and not self.grace_ends:
            self.set_machine(0, now)
            self.state, self.attempt = "queued", self.attempt + 1
        else:
            self.end("failed", now, {code})

    def cancel(self, now):
        self._stop_descendants()
        if not self.done and not self.grace_ends:
            self.grace_ends = now + length(self.policy["cancel_grace"])
            if not self.at_work:
                self.end("cancelled", now)

    def end(self, state, now, codes=frozenset({""})):
        if self.grace_ends and state != "succeeded":
            state, codes = "cancelled", {""}
        if self.lease_ends:
            self.winds_down_until = now + length(self.policy["cancel_grace"])
        self.set_machine(0, now)
        self.state, self.codes, self.ended_at, self.lease_ends = state, codes, now, None

    def commit_ending(self):
        if self.state != "succeeded":
            self._stop_descendants()

    def _stop_descendants(self):
        for work in self.tree[1:]:
            work.stopped_by.add(self.id)


class Model:
    def __init__(self, now):
        self.now = now
        # `everything` has deleted work too, whose id other work in `stored` may have taken.
        self.everything, self.stored = [], {}
        self.group_budgets, self.paused, self.account_limits = {}, set(), {}

    def refusal(self, specs):
        """The place of the first spec that must be refused, and the errors that would be right."""
        known = dict(self.stored)
        for place, spec in enumerate(specs):
            parent = known.get(spec["parent_id"])
            work = known[spec["id"]] = Work(spec, parent, self.now)
            locks = {lock for above in work.ancestors for lock in above.spec["locks"]}
            faults = {
                NotFound: spec["parent_id"] and not parent,
                WrongState: parent and not parent.takes_children,
                LimitExceeded: len(work.ancestors) >= LEVELS,
                InvalidField: locks & set(spec["locks"]),
            }
            if errors := tuple(error for error, found in faults.items() if found):
                return place, errors
        return None

    def create(self, spec):
        work = Work(spec, self.stored.get(spec["parent_id"]), self.now)
        for ancestor in work.ancestors:
            ancestor.tree.append(work)
        self.everything.append(work)
        self.stored[work.id] = work
        return work

    def rerun(self, work, id):
        parent_id = work.parent.id if work.parent and work.parent.takes_children else ""
        inherited = {"account": work.account, "tags": work.tags}
        return self.create(work.spec | inherited | {"id": id, "parent_id": parent_id})

    def would_start(self, spec):
        return self.is_claimable(Work(spec, self.stored.get(spec["parent_id"]), self.now))

    def limit_of(self, account):
        return self.account_limits.get(account, self.account_limits.get("*", math.inf))

    def members(self, group):
        return [work for work in self.everything if work.group == group]

    def counted_in(self, group):
        return [work for work in self.everything if group in work.groups]

    def cost(self, works):
        return sum(work.cost(self.now) for work in works)

    def spent_groups(self, work):
        budgets = {id: self.group_budgets[id] for id in work.groups & self.group_budgets.keys()}
        return {id for id in budgets if self.cost(self.counted_in(id)) >= budgets[id]}

    def is_claimable(self, work):
        """Apart from its account's limit, which depends on what the server has committed."""
        free = work.state == "queued" and not work.stopped_by and work.group not in self.paused
        return free and not self.spent_groups(work)

    def is_expired(self, work, age):
        ended = all(one.done for one in work.tree) and not work.winds_down_until
        return ended and all(one.ended_at < self.now - age for one in work.tree)

    def next_moment(self):
        timers = [at for work in self.stored.values() for at, _ in work.timers()]
        return min(timers + [at for at, *_ in self._budgets()], default=math.inf)

    def advance(self, until):
        while (moment := self.next_moment()) <= until:
            self.now, codes = moment, defaultdict(set)
            for at, code, stopped in self._budgets():
                for work in stopped if at == moment else ():
                    codes[work].add(code)
            for work in codes:
                work.end("failed", moment, codes[work])
            for work in self.stored.values():
                if due := [name for at, name in work.timers() if at == moment]:
                    work.fire(due[0], moment)
        self.now = until

    def _budgets(self):
        """For each that will stop work as things stand: when, with which code, and what work."""
        for work in self.stored.values():
            unfinished = [one for one in work.tree if not one.done]
            if unfinished and (budget := work.policy.get("budget_usd")):
                yield self._reached_at(work.tree, Fraction(budget)), "budget_reached", unfinished
        for group, budget in self.group_budgets.items():
            counted = self.counted_in(group)
            if active := [work for work in counted if work.at_work]:
                yield self._reached_at(counted, budget), "group_budget_reached", active

    def _reached_at(self, works, budget):
        left, rate = budget - self.cost(works), sum(work.rate for work in works if work.rate)
        if left <= 0:
            return self.now
        return self.now + math.ceil(left / rate) if rate else math.inf
