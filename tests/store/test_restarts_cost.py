"""Finding the text that a reader resumed after costs the same in a log of any length."""

from runwatch.v1.output_service_pb2 import AppendRequest, Chunk
from runwatch_server.common.selection import Key, Scope
from runwatch_server.features.output.cursor import OutputCursor
from runwatch_server.features.output.part import Capacity
from runwatch_server.features.output.restarts import Restarts
from runwatch_server.features.output.validation import check_append
from runwatch_server.features.output.writes import AppendOutput
from runwatch_server.kernel.records import queries
from runwatch_server.settings import Tuning
from tests.store.transactions import create_many, run, steps

HOME = Scope("w", "e")
KEY = Key(*HOME, "train")


def append(session, count):
    blocks = check_append(AppendRequest(chunks=[Chunk(text="x")])) * count
    return run(
        session,
        AppendOutput(KEY, "", blocks, [], None, Capacity(10**6, Tuning.kept_points, Tuning.series)),
    )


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
