"""The order of claims, worked out from the contract and apart from the server.

The contract does not say which account goes first, so this judges each claim and predicts none.
"""

from typing import NamedTuple


class Queue(NamedTuple):
    name: str
    priority: int
    account: str


def queue_of(work):
    return Queue(work.name, work.priority, work.account)


class Turns:
    def __init__(self):
        # For each queue, the others that its last turn passed over and that are waiting still.
        self._passed = {}

    def note_claimable(self, claimable):
        """An account that has nothing to claim is owed no turn."""
        waiting = set(map(queue_of, claimable))
        for passed in self._passed.values():
            passed &= waiting

    def check(self, taken, choices, *, one_name):
        """`choices` is all that the claim could have taken, the oldest first.

        Returns how many other accounts it passed over.
        """
        own = queue_of(taken)
        assert own.priority == max(work.priority for work in choices)
        equals = [work for work in choices if work.priority == own.priority]
        mine = (work for work in equals if work.account == own.account)
        assert taken is next(work for work in mine if work.name == own.name or not own.account)

        rivals = {queue_of(work) for work in equals if work.name == own.name} - {own}
        if not one_name:
            # Work with no account goes oldest first across names, whatever each name's turn.
            rivals = {other for other in rivals if other.account and own.account}
        assert not rivals & self._passed.get(own, set()), f"{own} has had two turns"
        for passed in self._passed.values():
            passed.discard(own)
        self._passed[own] = rivals
        return len(rivals)
