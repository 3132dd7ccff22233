"""The order in which a claim tries its candidates: by priority, and then accounts in turn."""

import heapq
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from sqlalchemy import select

from runwatch_server.common.selection import Scope
from runwatch_server.kernel.gates import LAST_RANK, RANKS_A_PRIORITY, Gate, seq_of
from runwatch_server.kernel.queue.candidates import Candidates
from runwatch_server.kernel.queue.entries import Queue
from runwatch_server.kernel.queue.subqueues import Subqueue
from runwatch_server.kernel.tables import plain_turns, queue, subqueues
from runwatch_server.sql.prepared import Prepared, among
from runwatch_server.sql.session import Session

_TURNS = Prepared(select(*subqueues.c["number", "turn"]).where(among(subqueues.c.number, "keys")))
_PLAIN_TURNS = Prepared(select(plain_turns).where(among(plain_turns.c.number, "keys")))
_NAMES = Prepared(
    select(*queue.c["rank", "name", *Scope._fields]).where(among(queue.c.seq, "seqs"))
)


@dataclass(order=True)
class _Contender:
    """A subqueue, or else all the work that has no account."""

    turn: int
    ranks: deque[int] = field(compare=False)
    # If this is set, it may have more work, which comes after this rank.
    reach: int | None = field(compare=False)
    subqueue: Subqueue | None = field(compare=False, default=None)


class Rotation:
    """Yields seqs for as long as it knows whose turn it is. Call `serve` for each that is taken.

    Work with no account goes oldest first, whatever its name, and so has no subqueues. While
    accounts compete with it, the turn of its first is that of the name and the priority of that.
    """

    def __init__(
        self,
        session: Session,
        queue: Queue,
        candidates: Candidates,
        is_open: Callable[[Gate], bool],
        *,
        fresh: bool,
    ) -> None:
        """Unless the candidates are `fresh`, other claims may have moved their turns."""
        # It is set once all the work that the claim could take has been yielded.
        self.is_complete = False
        self._queue, self._is_open, self._reach = queue, is_open, candidates.reach
        heads, (ranks, reach) = candidates.heads, candidates.plain
        moved: dict[int, int] = {}
        if heads and not fresh:
            moved = dict(session.read(_TURNS, keys=[head.subqueue.number for head in heads]))
        self._contenders = [
            _Contender(moved.get(one.number, turn), deque(found), end, one)
            for turn, one, (found, end) in heads
        ]
        self._plain: dict[int, Subqueue] = {}
        self._plain_turns: dict[Subqueue, int] = {}
        if ranks and (heads or self._reach is not None):
            self._read_plain_turns(session, ranks)
        self._contenders.append(plain := _Contender(0, deque(ranks), reach))
        plain.turn = self._turn_of_plain(plain)
        heapq.heapify(self._contenders)

    def likely(self, count: int) -> list[int]:
        """The seqs that come first if each is taken, for reading them in one query."""
        found = [
            (rank - seq_of(rank), round, one.turn, seq_of(rank))
            for one in self._contenders
            for round, rank in enumerate(one.ranks)
        ]
        return [seq for *_, seq in heapq.nsmallest(count, found)]

    def __iter__(self) -> Iterator[int]:
        contenders = self._contenders
        while contenders and (self._reach is None or contenders[0].turn <= self._reach):
            first = contenders[0]
            if first.subqueue and not self._is_open(first.subqueue.gate):
                heapq.heappop(contenders)
            elif first.ranks:
                self._rank = first.ranks.popleft()
                yield seq_of(self._rank)
                if not first.subqueue:
                    first.turn = self._turn_of_plain(first)
                heapq.heapreplace(contenders, first)
            elif first.reach is None:
                heapq.heappop(contenders)
            else:
                return
        self.is_complete = self._reach is None

    def serve(self, revision: int) -> None:
        """Sends the subqueue of the last seq to the back, as of the revision of its claim.

        A claim for which no other had work takes no turn. Otherwise an account's easy work would
        keep it behind its rivals for a lock, a slot or a worker that only some work needs.
        """
        first, *others = self._contenders[:3]
        next_turn = min([self._reach or LAST_RANK, *(other.turn for other in others)])
        subqueue = first.subqueue or self._plain.get(self._rank)
        if subqueue and next_turn < subqueue.start + RANKS_A_PRIORITY:
            first.turn = subqueue.start + revision
            if not first.subqueue:
                self._plain_turns[subqueue] = first.turn
            self._queue.serve(subqueue, revision)

    def _turn_of_plain(self, plain: _Contender) -> int:
        if not plain.ranks:
            return LAST_RANK if plain.reach is None else plain.reach
        subqueue = self._plain.get(rank := plain.ranks[0])
        return max(rank, self._plain_turns.get(subqueue, 0)) if subqueue else rank

    def _read_plain_turns(self, session: Session, ranks: list[int]) -> None:
        for rank, name, *scope in session.read(_NAMES, seqs=list(map(seq_of, ranks))):
            self._plain[rank] = Subqueue.of(Scope(*scope), name, "", rank)
        by_number = {one.number: one for one in set(self._plain.values())}
        for number, revision in session.read(_PLAIN_TURNS, keys=list(by_number)):
            self._plain_turns[by_number[number]] = by_number[number].start + revision
