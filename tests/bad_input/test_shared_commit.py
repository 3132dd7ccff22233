"""One bad command never fails the others in its commit."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from runwatch.shared.errors import StoreUnavailable
from runwatch.v1.credit_service_pb2 import ENTRY_KIND_GRANT
from runwatch_server.common.selection import Scope
from runwatch_server.drivers import connect
from runwatch_server.features.credits import balances
from runwatch_server.features.credits.balances import AccountKey, Credits, Move
from runwatch_server.features.credits.writes import Transfer
from runwatch_server.features.registry import PARTS
from runwatch_server.kernel.idempotency import RequestId
from runwatch_server.kernel.write import Write
from runwatch_server.kernel.writer import Writer
from tests.bad_input import wire
from tests.bad_input.holding import write_lock
from tests.bad_input.situations import KINDS, image
from tests.bad_input.sizes import MIB
from tests.support.api import Api
from tests.support.servers import eventually

TASK = KINDS["generation"]
# Each is refused by the writer, most of them after a first part that was good.
BAD = {
    "NOT_FOUND": lambda api: api.Cancel(id="none"),
    "ID_TAKEN": lambda api: api.BatchCreate(specs=[TASK, {"id": "task"}]),
    "INSUFFICIENT_CREDITS": lambda api: api.BatchCreate(specs=[TASK, TASK]),
    "REQUEST_ID_REUSED": lambda api: api.Grant(points="1", request_id="a"),
    "INVALID_FIELD": lambda api: api.report("task", image(0, points="1"), image(1, points="3")),
    "LIMIT_EXCEEDED": lambda api: api.report("task", {"checkpoint": {}}, image(0, url="x" * MIB)),
    "WRONG_STATE": lambda api: api.report("task", {"cancelled": {}}, {"artifact": {}}),
    "CLAIM_LOST": lambda api: api.Claim(claim_token="default/main/\0/a", scope=None),
}


@pytest.mark.slow
def test_refused_calls_leave_the_others_in_their_commit_alone(start_server, db):
    server = start_server(db=db)
    with Api(server.address) as api, ThreadPoolExecutor(40) as pool:
        api.Grant(points="12", request_id="a")
        task, balance = api.create("task", **TASK), api.GetBalance().balance

        def queued():
            return server.metric("runwatch_queue_depth")

        with write_lock(server):
            # Once one of these waits, the writer is stuck with an earlier one.
            eventually(lambda: pool.submit(api.Heartbeat) and queued())
            good, bad = [], {}
            for reason, call in BAD.items():
                bad[reason] = pool.submit(call, api)
                good.append(pool.submit(api.create))
            eventually(lambda: queued() > 2 * len(BAD))

        assert {reason: call.exception().reason for reason, call in bad.items()} == {
            reason: reason for reason in BAD
        }
        made = [call.result() for call in good]
        assert len({operation.created_at.ToNanoseconds() for operation in made}) < len(made) / 2
        made.sort(key=lambda operation: -operation.revision)
        assert wire.everything(api) == ([*made, task], balance)


class Step(Write):
    def __init__(self, step):
        self._step = step

    def run(self, tx):
        return self._step(tx)


SCOPE = Scope("a", "a")


def crash(tx):
    tx.part(Credits).add(AccountKey(*SCOPE), Move(ENTRY_KIND_GRANT, 1000, 0))
    tx.session.flush()
    raise ZeroDivisionError


def break_a_constraint(tx):
    tx.part(Credits).add(AccountKey(*SCOPE), Move(ENTRY_KIND_GRANT, 1000, 0))
    tx.session.flush()
    tx.session.connection.execute(text("INSERT INTO counter SELECT * FROM counter"))


@pytest.mark.parametrize(
    ("fault", "error"), [(crash, ZeroDivisionError), (break_a_constraint, StoreUnavailable)]
)
async def test_a_command_that_breaks_its_transaction_fails_alone(db, fault, error):
    with connect.connect(db, create=True) as database:
        connect.migrate(database)
        writer, all_queued = Writer(database, PARTS, 100, lambda commit: None), threading.Event()
        first, last = (Transfer(AccountKey(*SCOPE), 1, RequestId(key, b"")) for key in (b"a", b"b"))
        writes = [Step(lambda tx: all_queued.wait(60)), first, Step(fault), last]
        futures = [writer.submit(write, 0) for write in writes]
        all_queued.set()
        _, before, failed, after = await asyncio.gather(*futures, return_exceptions=True)
        writer.close(60)

        assert isinstance(failed, error)
        assert (before.granted, after.granted) == (1, 2)
        with database.for_operator() as connection:
            assert (
                balances.read_balance(database.session(connection), AccountKey(*SCOPE)).granted == 2
            )
