"""What the purges of a history may have erased by a given time, and what they must have."""

import math

from tests.faults.checker.answers import scope_of


class Erasures:
    def __init__(self, evidence):
        # A purge that names only an account erases its entries' reasons, and may erase its name.
        self.operations, self.accounts, self.account_names = _Times(), _Times(), _Times()
        for call in evidence.calls["Purge"]:
            if not call.may_have_effect:
                continue
            filter, scope = call.request.filter, scope_of(call.request)
            # One that was never answered may go on at any time.
            latest = evidence.span(call, call.ended_at)[1] if call.ok else math.inf
            for key in evidence.matching(call, filter):
                if (since := evidence.unneeded_since(key)) and since.revision <= latest:
                    certain = call.ok and since.revision <= evidence.known_head(call.sent_at)
                    self.operations.add(key, call, certain=certain)
            if [field.name for field, _ in filter.ListFields()] == ["account"]:
                account = (*scope, filter.account)
                self.accounts.add(account, call, certain=call.ok)
                if not call.ok or not call.response.unfinished:
                    renamed = call.ok and call.response.account_renamed_to
                    self.account_names.add(account, call, certain=renamed)


class _Times:
    def __init__(self):
        self._sent_at, self._answered_at = {}, {}

    def add(self, key, call, *, certain):
        self._sent_at.setdefault(key, call.sent_at)
        if certain:
            self._answered_at[key] = min(call.ended_at, self._answered_at.get(key, math.inf))

    def maybe(self, key, at):
        return self._sent_at.get(key, math.inf) < at

    def surely(self, key, at):
        return self._answered_at.get(key, math.inf) < at
