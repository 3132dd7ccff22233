"""Conserved, for accounts, entries and usage, after any sequence of work and payments."""

from collections import Counter
from fractions import Fraction

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import invariant, rule

from runwatch.shared.errors import InsufficientCredits, InvalidField, WrongState
from runwatch.v1 import credit_service_pb2 as pb
from runwatch_server import lifecycle
from runwatch_server.common.access import SERVER
from runwatch_server.common.selection import Selection
from runwatch_server.features.credits.balances import AccountKey
from runwatch_server.features.credits.ledger import read_entries
from runwatch_server.features.credits.writes import Correct, Transfer
from runwatch_server.features.usage.calendar import Calendar
from runwatch_server.features.usage.report import Period, UsageReport
from tests.lifecycle import choices
from tests.lifecycle.clocked_store import SCOPE, key
from tests.lifecycle.lives import Lives, explore, targets
from tests.lifecycle.model import HOUR

ACCOUNTS = ["ann", "", "auth0|bob"]
POINT, DOLLAR = 10**6, 10**18

accounts = st.sampled_from(ACCOUNTS)
tasks = choices.specs.filter(lambda spec: "generation" in spec)
shares = st.sampled_from(["a little", "all", "too much"])


def millionths(share, available):
    whole = int(available * POINT)
    return max(1, {"a little": whole // 3, "all": whole, "too much": whole + 1}[share])


class Books(Lives):
    def __init__(self, database, seen):
        super().__init__(database, seen)
        self.entries = {account: [] for account in ACCOUNTS}
        self.payments = []

    def pay(self, name, write, refusal, accepted):
        answer = self.run(write, accepted)
        assert isinstance(answer, refusal) if refusal else not isinstance(answer, Exception)
        self.payments += [] if refusal else [write]
        self.seen[name, refusal] += 1

    @rule(account=accounts, points=choices.grants, spec=choices.specs, data=st.data())
    def work_for_a_customer(self, account, points, spec, data):
        self.grant(points, account)
        self.create_and_work(spec | {"account": account}, None, data)

    @rule(account=accounts, spec=tasks, data=st.data(), first=shares, second=shares)
    def refund_a_customer(self, account, spec, data, first, second):
        self.work_for_a_customer(account, 10 * POINT, spec, data)
        self.cancel(0)
        self.pause_and_fire_timers(HOUR, outage=False)
        for share in (first, second):
            self.refund(list(self.models.values())[-1], share)

    @rule(account=accounts, spec=tasks)
    def correct_what_was_delivered(self, account, spec):
        self.grant(10 * POINT, account)
        order = {"image_count": 2, "points_per_image": "2.5"}
        self.succeed_and_then_pay(spec | {"account": account, "generation": order}, None)
        for share in ("too much", "a little"):
            self.refund(list(self.models.values())[-1], share)
            self.debit(account, share)
        self.adjust(0, 1)
        self.repeat_a_payment(0)

    @rule(which=st.integers(0, 9), share=shares)
    def refund_anything(self, which, share):
        # An overdue timer could end the task as the refund loads it.
        self.pause_and_fire_timers(0, outage=False)
        self.refund(self.pick(which), share)

    def refund(self, model, share):
        points = millionths(share, model.kept_points())
        refusal = InvalidField if Fraction(points, POINT) > model.kept_points() else None
        if not (model.kind == "generation" and model.metered and model.ending):
            refusal = WrongState

        def accepted(_):
            model.refunded_later += Fraction(points, POINT)

        command = lifecycle.Refund(None if share == "all" else points)
        write = Correct(key(model.id), command, SERVER, self.request_id())
        self.pay("refund", write, refusal, accepted)

    @rule(account=accounts, share=shares)
    def debit(self, account, share):
        points = millionths(share, self.remaining(account))
        refusal = InsufficientCredits if Fraction(points, POINT) > self.remaining(account) else None

        def accepted(_):
            self.debited[account] += Fraction(points, POINT)

        write = Transfer(AccountKey(*SCOPE, account), -points, self.request_id())
        self.pay("debit", write, refusal, accepted)

    @rule(which=targets, dollars=st.sampled_from([1, -4 * 10**11, 403 * 10**16, -DOLLAR]))
    def adjust(self, which, dollars):
        model = self.pick(which)

        def accepted(_):
            model.adjustment += Fraction(dollars, DOLLAR)

        write = Correct(key(model.id), lifecycle.Adjust(dollars), SERVER, self.request_id())
        self.pay("adjust", write, None, accepted)

    @rule(which=st.integers(0, 9))
    def repeat_a_payment(self, which):
        if self.payments:
            self.pay("repeat", self.payments[which % len(self.payments)], None, lambda _: None)

    @rule(which=targets, usd=st.sampled_from(["0.00001876875", "0.000000000000000001", "0.3"]))
    def add_spend(self, which, usd):
        model = self.pick(which)
        token = model.claim.token if model.claim else ""
        self.report(model, [{"spend": {"key": "llm", "add_usd": usd}}], token)

    @invariant()
    def entries_never_change_and_add_up_to_their_causes(self):
        for account, earlier in self.entries.items():
            newest_first, _ = self.store.read(read_entries, AccountKey(*SCOPE, account), 0, 1000)
            entries = self.entries[account] = newest_first[::-1]
            assert entries[: len(earlier)] == earlier
            found, remaining = Counter(), 0
            for entry in entries:
                found[entry.kind, entry.operation_id] += Fraction(entry.points)
                remaining += Fraction(entry.points)
                assert Fraction(entry.remaining_points) == remaining >= 0
            expected = Counter()
            expected[pb.ENTRY_KIND_GRANT, ""] = self.granted[account]
            expected[pb.ENTRY_KIND_DEBIT, ""] = -self.debited[account]
            for model in self.charged_to(account):
                quote = model.price * model.image_count
                expected[pb.ENTRY_KIND_CHARGE, model.id] = -quote
                expected[pb.ENTRY_KIND_REFUND, model.id] = quote - model.kept_points()
            assert found == expected

    @invariant()
    def usage_is_the_exact_sum_however_it_is_grouped(self):
        now = self.store.now
        for words in (["account", "kind"], ["spend_key"], ["account", "day"]):
            dollars, points = Counter(), Counter()
            for model in self.models.values():
                labels = {"account": model.account, "kind": model.kind, "spend_key": ""}
                row = _row(labels, words)
                dollars[row] += model.cost(now) - sum(model.spend.values()) + model.adjustment
                points[row] += model.kept_points()
                for (_, spend_key), spent in model.spend.items():
                    dollars[_row(labels | {"spend_key": spend_key}, words)] += spent
            assert self.usage(words) == (dollars, points)

    def usage(self, words):
        """The rows of the days are added up; test_usage.py checks how they are split."""
        period = Period(0, self.store.now + 1, Calendar("", ""))
        report = UsageReport(Selection(*map(frozenset, SCOPE)), period, words, self.store.now)
        while not self.store.read(report.step):
            pass
        dollars, points = Counter(), Counter()
        for keys, (cost, charged, _) in report.sums.items():
            row = _row(dict(zip(words, keys, strict=True)), words)
            dollars[row] += Fraction(cost, DOLLAR * HOUR)
            points[row] += Fraction(charged, POINT)
        return dollars, points


def _row(labels, words):
    return tuple(labels[word] for word in words if word != "day")


@pytest.mark.slow
def test_the_books_agree_with_a_model_in_exact_fractions(tmp_path):
    assert set(explore(Books, tmp_path, 40)) >= {
        *(("refund", refusal) for refusal in (None, InvalidField, WrongState)),
        *(("debit", refusal) for refusal in (None, InsufficientCredits)),
        *(("adjust", None), ("repeat", None), "worker_lost"),
    }
