"""The server's own writes. Each is one small step, so live traffic is never held up for long."""

from dataclasses import dataclass

from sqlalchemy import bindparam, func, select

from runwatch_server.selection import Key
from runwatch_server.store.batch import ROWS, Batch
from runwatch_server.store.tables import events, operations, requests
from runwatch_server.store.writer import Write

STEP = 200

_deadline = operations.c.deadline
_DUE = ROWS.where(_deadline <= bindparam("now")).order_by(_deadline).limit(STEP)
_NEXT_DEADLINE = select(func.min(_deadline)).where(_deadline > bindparam("now"))


class FireTimers(Write[int | None]):
    """Also records that a server is alive. Gives the next deadline."""

    urgent = True

    def run(self, batch: Batch) -> int | None:
        batch.changed = True
        if list(batch.search(_DUE, now=batch.now)):
            return batch.now
        deadline: int | None = batch.connection.scalar(_NEXT_DEADLINE, {"now": batch.now})
        return deadline


class EndOutage(Write[None]):
    def run(self, batch: Batch) -> None:
        batch.outage_ended_at = batch.now
        batch.changed = True


@dataclass
class ForgetEvents(Write[bool]):
    """Like the other steps of retention, it gives True if more may be left."""

    age: int

    def run(self, batch: Batch) -> bool:
        revision = events.c.revision
        last = batch.connection.scalar(
            select(func.max(revision)).where(
                revision.between(batch.floor + 1, batch.floor + STEP),
                events.c.at < batch.now - self.age,
            )
        )
        if last is None:
            return False
        batch.connection.execute(events.delete().where(revision.between(batch.floor + 1, last)))
        batch.floor, batch.changed = last, True
        return True


@dataclass
class ForgetOperations(Write[bool]):
    age: int

    def run(self, batch: Batch) -> bool:
        ended_at = operations.c.ended_at
        query = select(operations.c.seq, *operations.c[Key._fields])
        query = query.where(ended_at < batch.now - self.age).order_by(ended_at).limit(STEP)
        doomed = [(seq, Key(*key)) for seq, *key in batch.connection.execute(query)]
        if doomed:
            batch.delete(doomed)
        return bool(doomed)


class ForgetRequests(Write[bool]):
    def run(self, batch: Batch) -> bool:
        expired = select(requests.c.key).where(requests.c.forget_at < batch.now).limit(STEP)
        deletion = requests.delete().where(requests.c.key.in_(expired))
        return batch.connection.execute(deletion).rowcount > 0
