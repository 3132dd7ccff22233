"""Sends generated requests at one operation, and judges each answer and what it left behind."""

import copy
from collections import Counter
from decimal import Decimal
from random import Random
from typing import NamedTuple

from runwatch.shared.errors import CallError, error_class
from runwatch.v1.event_pb2 import CAUSE_TIMER
from runwatch.v1.operation_pb2 import State
from tests.bad_input import wire
from tests.bad_input.generator import Generator, Target
from tests.support.api import events_of
from tests.support.servers import eventually

_NOT_FROM_INPUT = {"OVERLOADED", "STORE_UNAVAILABLE", "SHUTTING_DOWN", "BAD_TOKEN", "NOT_ALLOWED"}
_INPUT_REASONS = wire.REASONS.keys() - _NOT_FROM_INPUT
# Every RPC, and more of those with the most fields.
DECK = [*wire.METHODS, *["Report"] * 14, *["Create"] * 3, "BatchReport"]
# An operation's state hardly matters to these, so only every third trial has them.
_APART = ("Webhook", "Deliver", "Redeliver", "Grant", "Debit", "Balance", "Entries", "Keys", "Who")


class Seen(NamedTuple):
    operations: dict
    granted: str


class Trial:
    def __init__(self, api, seed):
        self.api = api
        # Each RPC with its verdict, and the names of accepted updates.
        self.happened = set()
        self._seed = seed
        self._chance = Random(seed)
        self._generator = Generator(self._chance)
        self._everywhere = {"workspace": api.workspace, "environment": "*"}
        self._staged = 0
        self._start = api.List().revision

    def run(self, situation):
        self.api.Grant(points="1000", request_id="first")
        before = self._stage(situation)
        deck = [name for name in DECK if self._seed % 3 == 0 or not any(w in name for w in _APART)]
        deck += ["Decide"] * 10 * (situation.state == "AWAITING_APPROVAL")
        deck += ["Refund"] * 20 * (situation[:2] == ("generation", "SUCCEEDED"))
        for name in self._chance.sample(deck, len(deck)):
            request = self._generator.request(name)
            try:
                accepted = self._send(name, request)
                after = self._look()
                if not accepted:
                    self._assert_unchanged(before, after)
            except Exception as error:
                error.add_note(f"seed {self._seed}, {situation}: {name} {request!r:.3000}")
                raise
            before = after if self._is_in(situation, after) else self._stage(situation)
        self._assert_all_are_usable()
        # A timer may refund between its two reads.
        eventually(self._points_are_conserved)

    def _stage(self, situation):
        self._staged += 1
        id = f"target-{self._staged}"
        self.api.SetGroup(
            group_id="a", clear=["max_parallel", "budget_usd", "size", "paused", "closed"]
        )
        self.api.SetPrice(name="a")
        self.api.Grant(points="6", request_id=id)
        token = situation.stage(self.api, id)
        self._generator.target = Target(self.api.workspace, id, situation.kind, token)
        seen = self._look()
        assert self._is_in(situation, seen)
        return seen

    def _is_in(self, situation, seen):
        operation = seen.operations.get(("main", self._generator.target.id))
        return operation is not None and (
            State.Name(operation.state),
            operation.cancel_requested,
        ) == (
            f"STATE_{situation.state}",
            situation.cancelled,
        )

    def _send(self, name, request):
        try:
            responses = wire.send(self.api, name, request)
        except CallError as refusal:
            _judge(refusal, name)
            self.happened.add((name, "refused"))
            return False
        for response in responses:
            wire.assert_prints_as_json(response)
        self.happened.add((name, "accepted"))
        if name == "Report":
            self.happened.update(update.WhichOneof("update") for update in request.updates)
        if token := getattr(response, "next_page_token", ""):
            request.page_token = token
            self._generator.next_pages[name] = request.SerializeToString()
        if name != "BatchReport":
            return True
        assert len(response.outcomes) == len(request.reports)
        refusals = [outcome for outcome in response.outcomes if outcome.code]
        for outcome in refusals:
            _judge(error_class(outcome.reason)(outcome.message, field=outcome.field), "Report")
            self.happened.add((name, "refused"))
        return len(refusals) < len(response.outcomes)

    def _look(self):
        page = self.api.List(scope=self._everywhere, page_size=1000)
        assert not page.next_page_token
        operations = {(found.scope.environment, found.id): found for found in page.operations}
        return Seen(operations, self.api.GetBalance().balance.granted_points)

    def _assert_unchanged(self, before, after):
        """But for what time does: timers fire, a machine's cost grows and images expire."""
        assert after.granted == before.granted
        assert after.operations.keys() == before.operations.keys()
        for key, old in before.operations.items():
            new = after.operations[key]
            if new.revision != old.revision:
                events = self.api.ListEvents(id=new.id, scope=new.scope).events
                assert {e.cause for e in events if e.revision > old.revision} == {CAUSE_TIMER}
            else:
                assert _timeless(new) == _timeless(old)

    def _points_are_conserved(self):
        """Each balance is the sum of its entries, and those of each task are what it has kept."""
        by_task = Counter()
        for balance in self.api.ListBalances().balances:
            entries = self.api.ListEntries(account=balance.account, page_size=1000).entries
            if sum(Decimal(entry.points) for entry in entries) != Decimal(balance.remaining_points):
                return False
            for entry in entries:
                by_task[entry.operation_id] -= Decimal(entry.points)
        return all(
            by_task[task.id]
            == Decimal(books.net_charged_points) - Decimal(books.refunded_later_points or 0)
            for task in self.api.list(kinds=["KIND_GENERATION"])
            for books in [task.generation.settlement]
        )

    def _assert_all_are_usable(self):
        operations = self._look().operations
        for operation in operations.values():
            named = {"id": operation.id, "scope": operation.scope}
            wire.assert_prints_as_json(self.api.Get(**named))
            cancelled = self.api.Cancel(**named).operation
            assert cancelled.done or cancelled.cancel_requested
        watch = wire.request_for("Watch", scope=self._everywhere, after_revision=self._start)
        events = [e for e in events_of(wire.send(self.api, "Watch", watch)) if not e.purged]
        assert {(e.operation.scope.environment, e.operation.id) for e in events} == set(operations)
        for event in events:
            wire.assert_prints_as_json(event)


def _judge(refusal, name):
    if name != "DeleteOperation" or "cannot be deleted" not in refusal.message:
        assert refusal.reason in _INPUT_REASONS
    # What cannot be parsed has no fields.
    if "nested far over" not in refusal.message:
        wire.assert_well_formed(refusal, name)


def _timeless(operation):
    operation = copy.deepcopy(operation)
    # Another operation's timer may have freed a slot or a lock.
    operation.ClearField("blocker")
    operation.ClearField("queue_reason")
    if operation.job.machines:
        for part in (operation, *operation.attempts):
            part.ClearField("cost_usd")
    for image in operation.generation.images:
        image.ClearField("expired")
        image.ClearField("delivery_status")
        operation.generation.ClearField("delivery_status")
    return operation
