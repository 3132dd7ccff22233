"""The session flushes what a statement depends on, and nothing else."""

import re
import sys

from sqlalchemy import select

from runwatch.v1.worker_service_pb2 import OperationSpec
from runwatch_server import lifecycle
from runwatch_server.common.access import SERVER
from runwatch_server.common.selection import Key, Scope
from runwatch_server.features.registry import METADATA
from runwatch_server.kernel.interface import Part
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.tables import operations, queue, tags
from runwatch_server.kernel.writes.create import CreateMany, ValidatedSpec
from runwatch_server.sql.prepared import Prepared
from tests.store.transactions import begin

HOME = Scope("w", "e")
QUEUED = Prepared(select(queue.c.seq))
TAGS = Prepared(select(tags.c.value))
ENDINGS = Prepared(select(operations.c.ended_revision))


def test_a_query_sees_what_its_transaction_has_changed(session):
    spec = OperationSpec(id="a", tags={"team": "red"})
    write = CreateMany(HOME, [ValidatedSpec(spec, b"digest", "")], SERVER, None)
    write.run(begin(session, write))
    assert session.read(TAGS) == [("red",)]
    assert session.read(QUEUED) == [(queries.read_seq(session, Key(*HOME, "a")),)]


def test_a_part_that_queries_operations_in_mid_change_loses_none_of_the_change(session):
    class Reader(Part):
        def after_change(self, tx, change):
            session.read(ENDINGS)

    write = CreateMany(HOME, [ValidatedSpec(OperationSpec(id="a"), b"digest", "")], SERVER, None)
    write.run(tx := begin(session, write))
    tx.parts.append(Reader(session))
    tx.apply(tx.get(Key(*HOME, "a")), lifecycle.Cancel())
    assert session.read(ENDINGS) == [(tx.events.revision,)]


def test_a_flush_waits_for_a_statement_on_its_table_and_runs_once(session):
    flushes = []
    session.defer(lambda: flushes.append(1), queue)
    session.read(TAGS)
    session.load(QUEUED)
    assert not flushes
    session.read(QUEUED)
    assert flushes == [1]
    session.flush()
    assert flushes == [1]


def test_a_rollback_drops_what_was_not_flushed(session):
    begin(session)
    session.insert(tags, {"seq": 1, "key": "team", "value": "red"})
    session.defer(lambda: 1 / 0, tags)
    session.rollback()
    assert session.read(TAGS) == []


def test_every_statement_knows_each_table_in_its_sql(session):
    modules = [one for name, one in sys.modules.items() if name.startswith("runwatch_server.")]
    found = {one for module in modules for one in vars(module).values() if type(one) is Prepared}
    assert len(found) > 100
    for statement in found:
        named = re.findall(r"(?:FROM|JOIN|INTO|UPDATE) (\w+)", statement.sql(session.dialect))
        assert {METADATA.tables[n] for n in named if n in METADATA.tables} <= statement.tables
