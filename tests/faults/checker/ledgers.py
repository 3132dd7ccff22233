"""Conserved, for each account: its entries against their causes, and its balance against them."""

import itertools
from bisect import bisect_left, bisect_right
from collections import defaultdict

from runwatch.v1 import credit_service_pb2 as pb
from tests.faults.checker.answers import scope_of
from tests.faults.checker.money import amounts, exact, shown
from tests.faults.history import PSEUDONYM


def conserved(evidence):
    movements, transfers = defaultdict(list), defaultdict(list)
    for key, found in amounts(evidence).items():
        movements[*key[:2], evidence.stories[key][0].operation.account] += found.movements
    for call in evidence.calls["Grant"] + evidence.calls["Debit"]:
        transfers[*scope_of(call.request), call.request.account].append(call)
    stored, ledgers = evidence.history.stored.ledgers, {}
    for key in {*stored, *movements, *transfers}:
        # The harness grants points before any work, or never.
        caused = movements[key] if key[2] or transfers[key] else []
        caused.sort(key=lambda movement: movement.change.revision)
        ledgers[key] = ledger = _Ledger(evidence, key, stored.get(key, []))
        for problem in (*ledger.audit_tasks(caused), *ledger.audit_transfers(transfers[key])):
            yield key[: 3 if key[2] else 2], problem
    for call, account, judge, shown_part in _reads(evidence):
        name = evidence.history.stored.former_names.get(account, account)
        key, renamed = (*scope_of(call.request), name), evidence.erased.account_names
        empty = _Ledger(evidence, key, [])
        problems = list(judge(ledgers.get(key, empty), call, shown_part))
        # An account that a purge has renamed is empty under its old name.
        if name == account and renamed.maybe(key, call.ended_at):
            if not any(judge(empty, call, shown_part)):
                continue
            if renamed.surely(key, call.sent_at):
                problems = ["it has kept its name after a purge"]
        for problem in problems:
            yield key[: 3 if account else 2], f"{call.method} on server {call.server}: {problem}"


def _reads(evidence):
    for method in ("GetBalance", "Grant", "Debit", "Refund", "ListBalances"):
        for call in evidence.answered(method):
            response = call.response
            for balance in response.balances if method == "ListBalances" else [response.balance]:
                yield call, balance.account, _Ledger.audit_balance, balance
    for call in evidence.answered("ListEntries"):
        yield call, call.request.account, _Ledger.audit_page, call.response


class _Ledger:
    """One account's stored entries. Auditing their causes also notes when each became known."""

    def __init__(self, evidence, key, entries):
        self._evidence, self._key, self._entries = evidence, key, entries
        self._times = [evidence.clock.read(entry.at) for entry in entries]
        # The points granted and the points remaining after each number of entries.
        self._sums = [(0, 0)]
        for entry in entries:
            granted, remaining = self._sums[-1]
            granted += exact(entry.points) * (entry.kind == pb.ENTRY_KIND_GRANT)
            self._sums.append((granted, remaining + exact(entry.points)))
        # Each is a revision or a time, with how many entries there certainly were by then.
        self._by_revision, self._by_time = [(0, 0)], [(0, 0)]

    def audit_tasks(self, movements):
        for entry, (_, remaining) in zip(self._entries, self._sums[1:], strict=True):
            if not 0 <= remaining == exact(entry.remaining_points):
                yield f"an entry leaves {entry.remaining_points}, and not {shown(remaining)}"
                break
        entries = [(count, it) for count, it in enumerate(self._entries, 1) if it.operation_id]
        for found, movement in itertools.zip_longest(entries, movements):
            if movement is None:
                yield f"an entry of {found[1].points} for {found[1].operation_id} has no event"
                return
            change, points = movement
            kind = pb.ENTRY_KIND_CHARGE if points < 0 else pb.ENTRY_KIND_REFUND
            wanted = (change.key[2], kind, points, change.operation.updated_at, change.event.reason)
            if found is None or _content(found[1]) != wanted:
                yield f"revision {change.revision} lacks its entry of {shown(points)} points"
                return
            self._by_revision.append((change.revision, found[0]))

    def audit_transfers(self, calls):
        """A debit is known by its reason, and a grant by its amount, which may not be unique."""
        entered, sent = defaultdict(list), defaultdict(list)
        for count, entry in enumerate(self._entries, 1):
            if not entry.operation_id:
                entered[entry.kind, abs(exact(entry.points)), entry.reason].append(count)
        for call in calls:
            kind = pb.EntryKind.Value(f"ENTRY_KIND_{call.method.upper()}")
            sent[kind, exact(call.request.points), getattr(call.request, "reason", "")].append(call)
        marks = []
        for transfer in {*entered, *sent}:
            certain = {call.request.request_id for call in sent[transfer] if call.ok}
            possible = {call.request.request_id for call in sent[transfer] if call.may_have_effect}
            if not len(certain) <= len(counts := entered[transfer]) <= len(possible):
                what = f"{pb.EntryKind.Name(transfer[0])} of {shown(transfer[1])}"
                yield f"{what} was answered {len(certain)} times, and has {len(counts)} entries"
            marks += [
                (it.ended_at, count) for it in sent[transfer] if it.ok for count in counts[:1]
            ]
        for at, count in sorted(marks):
            self._by_time.append((at, max(count, self._by_time[-1][1])))

    def audit_balance(self, call, balance):
        """It must be the true one of some moment during the call."""
        granted, remaining = exact(balance.granted_points), exact(balance.remaining_points)
        if remaining != granted - exact(balance.net_charged_points):
            yield f"{balance.remaining_points} remain, which is not granted less charged"
        fewest, most = self._counts_during(call)
        if (granted, remaining) not in self._sums[fewest : most + 1]:
            stated = f"{balance.granted_points} granted and {balance.remaining_points} left"
            yield f"{stated}, not {' and '.join(map(shown, self._sums[most]))}"

    def audit_page(self, call, page):
        entries = list(reversed(page.entries))
        fewest, most = (
            (0, len(self._entries)) if call.request.page_token else self._counts_during(call)
        )
        for count in range(max(fewest, len(entries)), most + 1):
            pairs = zip(self._entries[count - len(entries) : count], entries, strict=True)
            is_last = count == len(entries)
            if is_last != bool(page.next_page_token) and all(
                self._may_show(call, *pair) for pair in pairs
            ):
                return
        yield "its entries are not those that the ledger held during the call"

    def _may_show(self, call, stored, entry):
        """A purge erases an entry's reason, and gives its operation a pseudonym."""
        erased, operation = self._evidence.erased, (*self._key[:2], stored.operation_id)
        ids, reasons = {stored.operation_id}, {stored.reason}
        if erased.operations.maybe(operation, call.ended_at):
            ids, reasons = ids | {PSEUDONYM}, reasons | {""}
        if erased.accounts.maybe(self._key, call.ended_at):
            reasons.add("")
        if erased.operations.surely(operation, call.sent_at):
            ids = ids if self._may_still_be_named(call, operation) else {PSEUDONYM}
            reasons = {""}
        elif erased.account_names.surely(self._key, call.sent_at):
            reasons = {""}
        id = PSEUDONYM if entry.operation_id.startswith(PSEUDONYM) else entry.operation_id
        return id in ids and entry.reason in reasons and _amounts(entry) == _amounts(stored)

    def _may_still_be_named(self, call, key):
        """An id stays as long as work that was not purged has it as its parent or its root."""
        evidence = self._evidence
        return any(
            key in (evidence.ancestors[below][0], evidence.ancestors[below][-1])
            and not evidence.erased.operations.surely(below, call.sent_at)
            for below in evidence.descendants.get(key, ())
        )

    def _counts_during(self, call):
        evidence = self._evidence
        known = evidence.known_head(call.sent_at)
        _, by_events = self._by_revision[bisect_left(self._by_revision, (known + 1,)) - 1]
        _, by_answers = self._by_time[bisect_right(self._by_time, (call.sent_at,)) - 1]
        return max(by_events, by_answers), bisect_right(self._times, call.ended_at + evidence.drift)


def _content(entry):
    return entry.operation_id, entry.kind, exact(entry.points), entry.at, entry.reason


def _amounts(entry):
    return entry.kind, entry.points, entry.remaining_points, entry.actor, entry.at
