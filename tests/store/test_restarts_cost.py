"""Finding the text that a reader resumed after costs the same in a log of any length."""

from runwatch.v1.output_service_pb2 import AppendRequest, Chunk
from runwatch_server.common.selection import Key, Scope
from runwatch_server.rpc.validation.output import check_append
from runwatch_server.store.reads import queries
from runwatch_server.store.reads.output import OutputCursor
from runwatch_server.store.reads.restarts import Restarts
from runwatch_server.store.writes.output import AppendOutput
from tests.store.transactions import create_many, run, steps

HOME = Scope("w", "e")
KEY = Key(*HOME, "train")


def append(session, count):
    blocks = check_append(AppendRequest(chunks=[Chunk(text="x")])) * count
    return run(session, AppendOutput(KEY, "", blocks, [], None, 10**6))


def test_a_look_back_passes_over_neither_earlier_nor_later_text(session):
    def look_back(_):
        restarts = Restarts(OutputCursor(KEY, seq, position, set(), False))
        assert restarts.step(session)
        assert not restarts.must_look_back

    create_many(session, HOME, [{"id": KEY.id}])
    seq, position = queries.read_seq(session, KEY), append(session, 3)
    # PostgreSQL settles on a plan during a statement's first runs, here while the table is tiny.
    for _ in range(6):
        steps(session, look_back)
    position = append(session, 30)
    few = steps(session, look_back)
    position = append(session, 500)
    append(session, 500)
    assert steps(session, look_back) <= 2 * few
