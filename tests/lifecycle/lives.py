"""A state machine that sends commands to the real write path, and compares it with `Model`."""

import copy
from collections import Counter
from datetime import timedelta
from fractions import Fraction
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from runwatch.shared.errors import (
    AlreadyDone,
    CallError,
    ClaimLost,
    ClaimRequired,
    InsufficientCredits,
)
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.event_pb2 import CAUSE_TIMER, Event
from runwatch.v1.run_pb2 import DECISION_APPROVED, DECISION_REJECTED
from runwatch_server import lifecycle
from runwatch_server.drivers import connect
from runwatch_server.features.credits.balances import AccountKey
from runwatch_server.features.credits.writes import Transfer
from runwatch_server.kernel.idempotency import RequestId
from runwatch_server.kernel.log import event_log
from runwatch_server.kernel.writes.control import ApplyCommand
from runwatch_server.kernel.writes.heartbeat import RenewLeases
from runwatch_server.kernel.writes.maintenance import FireTimers, forget_events
from tests.lifecycle import choices
from tests.lifecycle import work as w
from tests.lifecycle.clocked_store import SCOPE, ClockedStore, creating_write, key, reporting_write
from tests.lifecycle.model import HOUR, Claim, Model, shown

# Most commands go to the latest unfinished operation, so that its life gets long.
targets = st.sampled_from([0, 0, 0, 0, 1, -1])
GIVING_UP = {"succeed", "exit", "fail", "cancelled", "requeue"}
FROM_ANY_CLAIM = {"spend", "release"}
while_any_lives = precondition(lambda self: any(not m.ending for m in self.models.values()))


def outcome(operation):
    settlement = copy.deepcopy(operation.generation.settlement)
    settlement.ClearField("refunded_later_points")
    return [
        *(getattr(operation, name) for name in ("state", "result", "failure", "cost_usd")),
        *(getattr(operation, name) for name in ("ended_at", "ended_revision", "attempts", "job")),
        settlement,
    ]


class Lives(RuleBasedStateMachine):
    def __init__(self, database, seen):
        super().__init__()
        self.store, self.seen = ClockedStore(database), seen
        self.models, self.specs, self.numbers = {}, {}, count()
        self.outage_ended = 0
        # Both by account. The scope's own has no name, and is metered from its first grant on.
        self.granted, self.debited = Counter(), Counter()

    def teardown(self):
        try:
            self.check_log()
        finally:
            self.store.close()

    def check_log(self):
        """The stored log gives back the very events that watchers got, however it is read."""
        kept = [logged for logged in self.store.log if logged.revision > self.store.floor]
        stored, _ = self.store.read(event_log.read_following, 0)
        assert [logged.event for logged in stored] == [logged.event for logged in kept]
        for logged in kept:
            ((_, body),) = self.store.read(event_log.read_bodies, [logged.revision])
            assert Event.FromString(body) == logged.event

    def pick(self, which):
        latest_first = reversed(self.models.values())
        models = sorted(latest_first, key=lambda model: bool(model.ending))
        return models[min(which, len(models) - 1)]

    def charged_to(self, account):
        return [it for it in self.models.values() if it.metered and it.account == account]

    def remaining(self, account):
        charged = sum(model.kept_points() for model in self.charged_to(account))
        return self.granted[account] - self.debited[account] - charged

    def request_id(self):
        return RequestId(b"%d" % next(self.numbers), b"")

    def run(self, write, accepted=lambda answer: None, after_outage=False):
        """Timers come first, then `accepted` tells the model of the command, then its events."""
        answer, events = self.store.run(write, after_outage=after_outage)
        while events and events[0].cause == CAUSE_TIMER:
            self.follow_timer(events.pop(0).operation)
        if isinstance(answer, CallError):
            assert not events
        else:
            accepted(answer)
        for event in events:
            self.follow(event.operation, self.store.now)
        return answer

    def follow(self, operation, at):
        model = self.models[operation.id]
        if model.ending:
            assert outcome(operation) == outcome(model.ending)
        elif operation.done:
            assert operation.ended_at.ToMicroseconds() == at
            if model.cancelled_at:
                assert operation.state in (pb.STATE_CANCELLED, pb.STATE_SUCCEEDED)
        if model.cancelled_at:
            assert operation.state != pb.STATE_QUEUED
            assert operation.attempt == model.attempt
        assert model.attempt <= operation.attempt <= model.policy["max_attempts"]
        model.follow(operation, at)
        self.seen[model.kind, pb.State.Name(operation.state)] += 1

    def follow_timer(self, operation):
        model = self.models[operation.id]
        timers = model.timers(self.outage_ended)
        at = min(timers.values())
        assert at <= self.store.now
        due = {code for code, moment in timers.items() if moment == at}
        if "wound_down" in due:
            model.finish_stopping(at)
        elif operation.HasField("failure"):
            assert operation.failure.code in due
        elif operation.attempt > model.attempt:
            assert operation.attempts[-1].failure.code in due
            assert operation.attempts[-1].ended_at.ToMicroseconds() == at
            self.seen["retry", operation.attempts[-1].failure.code] += 1
        if due != {"stalled"} and due <= {"worker_lost", "grace", "stalled"}:
            model.claim = None
        self.seen.update(due)
        self.follow(operation, at)

    @initialize(points=st.none() | choices.grants, spec=choices.specs)
    def begin(self, points, spec):
        if points:
            self.grant(points)
        self.create(spec, None)
        while not self.models:
            self.grant(10**7)
            self.create(spec, None)

    @rule(points=choices.grants)
    def grant(self, points, account=""):
        self.run(Transfer(AccountKey(*SCOPE, account), points, self.request_id()))
        self.granted[account] += Fraction(points, 10**6)

    @rule(spec=choices.specs, lease=st.none() | choices.leases)
    def create(self, spec, lease):
        spec = {"id": f"op{next(self.numbers)}", **spec}
        model = Model(spec, self.store.now, metered=bool(spec.get("account") or self.granted[""]))
        too_dear = model.metered and model.net_points() > self.remaining(model.account)
        answer, events = self.store.run(creating_write(spec, lease))
        assert isinstance(answer, InsufficientCredits) == too_dear
        if not too_dear:
            self.models[model.id], self.specs[model.id] = model, spec
            for event in events:
                self.follow(event.operation, self.store.now)
            self.hand_over(model, answer.claim_token, lease)

    @while_any_lives
    @rule(which=targets, lease=choices.leases)
    def claim(self, which, lease):
        model = self.pick(which)

        def accepted(answer):
            free = model.state == pb.STATE_QUEUED and not model.stopping
            assert bool(answer.claim_token) == free
            self.hand_over(model, answer.claim_token, lease)

        self.run(creating_write(self.specs[model.id], lease), accepted)

    def hand_over(self, model, token, lease):
        if token:
            assert model.claim is None
            model.claim = Claim(token, lease, self.store.now)
            model.tokens.append(token)
            model.attempt_of[token] = model.attempt

    @while_any_lives
    @rule(which=targets)
    def heartbeat(self, which):
        self.beat(self.pick(which))

    def beat(self, model):
        def accepted(answer):
            held = [model.claim.token] if model.claim else []
            assert answer.lost_tokens == [token for token in model.tokens if token not in held]
            assert answer.cancel_requested_tokens == (held if model.cancelled_at else [])
            if held:
                model.claim.heard = self.store.now

        self.run(RenewLeases([(token, key(model.id)) for token in model.tokens]), accepted)

    @while_any_lives
    @rule(which=targets, data=st.data(), reports=st.sampled_from([3, 1, 6]))
    def work(self, which, data, reports):
        """As a worker or a webhook would, after whoever reported before it has tried the same."""
        model = self.pick(which)
        for _ in range(reports):
            if model.state == pb.STATE_AWAITING_APPROVAL:
                self.decide(which, DECISION_APPROVED)
            if model.tokens and not model.claim:
                self.claim(which, data.draw(choices.leases))
            if model.ending:
                break
            updates = data.draw(choices.updates(model.kind, self.store.now))
            for token in ["", *model.tokens][-2:]:
                self.report(model, updates, token)
            self.store.now += data.draw(choices.pauses) // 7

    @rule(spec=choices.specs, lease=st.none() | choices.leases, data=st.data())
    def create_and_work(self, spec, lease, data):
        self.create(spec, lease)
        self.work(0, data, 4)

    @rule(spec=choices.specs, lease=choices.leases, data=st.data())
    def work_on_despite_a_cancel(self, spec, lease, data):
        self.create(spec, lease)
        self.cancel(0)
        self.work(0, data, 3)

    @rule(which=targets, data=st.data(), sender=st.integers(0, 2))
    def report_out_of_turn(self, which, data, sender):
        model = self.pick(which)
        token = [*model.tokens, "", "", ""][sender]
        self.report(model, data.draw(choices.updates(model.kind, self.store.now)), token)

    @rule(which=st.integers(0, 3), data=st.data(), sender=st.sampled_from([-1, -1, 0]))
    def go_on_after_losing_the_work(self, which, data, sender):
        model = list(self.models.values())[-1 - which % len(self.models)]
        for _ in range(3):
            self.report(model, data.draw(choices.late_updates), (model.tokens or [""])[sender])

    @rule(spec=choices.specs, lease=st.none() | choices.leases)
    def succeed_and_then_pay(self, spec, lease):
        self.create(spec, lease)
        model = list(self.models.values())[-1]
        images = [w.image(index, points="") for index in range(model.image_count)]
        ending = images or [w.exit_with(0) if model.kind == "job" else w.SUCCEED]
        for updates in (ending, [w.add_spend("0.3")]):
            self.report(model, updates, (model.tokens or [""])[-1])

    @rule(spec=choices.specs, limit=st.sampled_from(["timeout", "max_runtime", "capacity_wait"]))
    def outlast_a_limit(self, spec, limit):
        policy = spec["policy"] | {limit: timedelta(seconds=1)}
        self.create(spec | {"policy": policy}, None if limit == "capacity_wait" else 60 * 10**6)
        self.create({"job": {}, "policy": spec["policy"] | {"budget_usd": "0.4"}}, 60 * 10**6)
        job = list(self.models.values())[-1]
        self.report(job, [w.up("3600")], job.tokens[0])
        for pause in (10**6, 4 * 10**6):
            self.pause_and_fire_timers(pause, outage=False)

    @rule(spec=choices.specs, data=st.data())
    def work_on_despite_a_stall(self, spec, data):
        policy = spec["policy"] | {"stall_timeout": timedelta(seconds=1)}
        self.create(spec | {"policy": policy}, 60 * 10**6)
        self.store.now += 10**6
        self.go_on_after_losing_the_work(0, data, -1)

    @rule(spec=choices.specs, data=st.data())
    def work_on_despite_a_lost_lease(self, spec, data):
        self.create(spec, 10**6)
        self.store.now += 10**6
        self.go_on_after_losing_the_work(0, data, -1)

    @rule(spec=choices.specs, lease=choices.leases, data=st.data())
    def work_on_despite_a_budget(self, spec, lease, data):
        self.create(spec, lease)
        model = list(self.models.values())[-1]
        for update in (w.add_spend("9"), w.CHECKPOINT):
            self.report(model, [update], (model.tokens or [""])[-1])
        self.go_on_after_losing_the_work(0, data, -1)

    @while_any_lives
    @rule(which=targets, updates=st.sampled_from([[w.RETRY], [w.DOWN], [w.DOWN, w.RETRY]]))
    def preempt(self, which, updates):
        model = self.pick(which)
        updates = updates if model.kind == "job" else [w.RETRY]
        self.report(model, updates, "", force=True, attempt=model.attempt)

    def report(self, model, updates, token, **options):
        for update in updates:
            if "machine_up" in update:
                update["machine_up"]["name"] = f"node{next(self.numbers)}"
        names = {name for update in updates for name in update}

        def accepted(_):
            if model.claim and token == model.claim.token:
                model.claim.heard = self.store.now
                model.note_activity(self.store.now)
            elif token and token == model.stopping:
                assert names <= {*FROM_ANY_CLAIM, "checkpoint", "artifact", "renew_link"}
                self.seen.update(("winding down", name) for name in names)
            elif token:
                assert names <= FROM_ANY_CLAIM or (model.ending and names == {"renew_link"})
                self.seen["lost claim", bool(model.ending)] += "spend" in names
            elif model.tokens and not options and not model.ending:
                assert names <= ({"renew_link"} if model.claim else {"renew_link", "requeue"})
            elif not options:
                model.note_activity(self.store.now)
            # The report that ended the work is known when it comes again.
            if model.ending and updates == model.last_report and names - {"spend", "progress"}:
                return
            for update in updates:
                model.accept(update, self.store.now, token)
            if not model.ending:
                model.last_report = updates
            if names & GIVING_UP or model.has_every_image:
                model.claim = None

        write = reporting_write(model.id, updates=updates, claim_token=token, **options)
        answer = self.run(write, accepted)
        self.seen[type(answer)] += 1
        if names == {"spend"} and (token or not model.tokens):
            too_late = model.ending and self.store.now > model.ended_at + 24 * HOUR
            assert isinstance(answer, CallError) == bool(too_late and not model.stopping)
        if isinstance(answer, ClaimLost):
            assert not model.claim or model.claim.token != token
        elif isinstance(answer, ClaimRequired):
            assert model.tokens or "release" in names
        elif isinstance(answer, AlreadyDone):
            assert model.ending

    @rule(which=targets)
    def cancel(self, which):
        model = self.pick(which)

        def accepted(_):
            if not model.ending:
                model.cancelled_at = model.cancelled_at or self.store.now

        self.run(ApplyCommand(key(model.id), lifecycle.Cancel()), accepted)

    @while_any_lives
    @rule(which=targets, decision=st.sampled_from([DECISION_APPROVED] * 3 + [DECISION_REJECTED]))
    def decide(self, which, decision):
        model = self.pick(which)
        approvals = self.store.get(model.id).run.approvals
        question = approvals[-1].key if approvals else "a"
        self.run(ApplyCommand(key(model.id), lifecycle.Decide(question, decision)))
        # A stall is put off until the holder is heard from again, which the model leaves out.
        if "stall_timeout" in model.policy:
            self.beat(model)

    @while_any_lives
    @rule(pause=choices.pauses)
    def pause_with_timers_left_to_the_next_command(self, pause):
        self.store.now += pause

    @while_any_lives
    @rule(pause=choices.pauses, outage=st.booleans())
    def pause_and_fire_timers(self, pause, outage):
        self.store.now += pause
        if outage:
            self.outage_ended = self.store.now
        self.run(FireTimers(), after_outage=outage)
        for model in self.models.values():
            assert all(at > self.store.now for at in model.timers(self.outage_ended).values())

    @while_any_lives
    @rule()
    def live_every_worker_falls_silent(self):
        self.pause_and_fire_timers(HOUR, outage=False)
        for model in self.models.values():
            operation = self.store.get(model.id)
            assert not operation.HasField("holder")
            assert not operation.HasField("winding_down_until")
            assert operation.done or not operation.cancel_requested

    @rule(age=choices.pauses)
    def forget_events(self, age):
        self.run(forget_events(age))

    @invariant()
    def the_books_agree_with_the_model(self):
        for model in self.models.values():
            operation = self.store.get(model.id)
            assert operation.state == model.state
            assert operation.HasField("holder") == bool(model.claim)
            assert operation.HasField("winding_down_until") == bool(model.stopping)
            assert operation.last_active_at.ToMicroseconds() == (model.active_at or 0)
            if model.ending:
                assert outcome(operation) == outcome(model.ending)
            # With a timer overdue, a read shows the cost only up to that timer.
            if all(at > self.store.now for at in model.timers(0).values()):
                self.check_cost(model, operation)
            if model.kind == "generation":
                self.check_points(model, operation.generation)
        for account in {"", *self.granted}:
            balance, remaining = self.store.balance(account), self.remaining(account)
            assert Fraction(balance.granted_points) == self.granted[account]
            assert Fraction(balance.remaining_points) == remaining >= 0
            assert Fraction(balance.net_charged_points) + remaining == self.granted[account]

    def check_cost(self, model, operation):
        now = self.store.now
        assert operation.cost_usd == shown(model.final_cost(now))
        assert Fraction(operation.late_spend_usd or 0) == model.late.total()
        for attempt in operation.attempts:
            assert attempt.cost_usd == shown(model.final_cost(now, attempt.number))
        if not model.ending:
            assert model.cost(now) < Fraction(model.policy["budget_usd"])

    def check_points(self, model, task):
        books, quote = task.settlement, model.price * model.image_count
        assert Fraction(books.charged_points) == quote
        assert Fraction(books.net_charged_points) == model.net_points()
        assert Fraction(books.refunded_points) == quote - model.net_points()
        assert Fraction(books.refunded_later_points or 0) == model.refunded_later
        settled = sorted(image.index for image in (*task.images, *task.failed_images))
        expected = range(model.image_count) if model.ending else sorted(model.points_by_index)
        assert settled == list(expected)
        assert task.image_progress.pending == model.image_count - len(settled)


def explore(machine, folder, sequences):
    seen = Counter()
    with connect.connect(str(folder / "db"), create=True) as database:
        connect.migrate(database)
        limits = settings(max_examples=sequences, stateful_step_count=30)
        run_state_machine_as_test(lambda: machine(database, seen), settings=limits)
    return seen
