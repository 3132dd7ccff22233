"""A promotion falsifies nothing: cursors from a lost tail are refused, and the others go on."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from runwatch.shared.errors import LogReplaced, StoreUnavailable
from tests.replicas.faults import read_log, synced_watch, take
from tests.support.api import Api, without_worker
from tests.support.postgres import Postgres, Standby, sql
from tests.support.servers import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def pair():
    with closing(Postgres()) as primary:
        name = primary.start().create_database().rpartition("/")[2]
        with closing(Standby(primary)) as standby:
            hosts = f"127.0.0.1:{primary.port},127.0.0.1:{standby.start().port}"
            db = f"postgresql://runwatch@{hosts}/{name}"
            yield SimpleNamespace(primary=primary, standby=standby, db=db)


def patiently(call, *arguments, **fields):
    def answer():
        try:
            return [call(*arguments, **fields)]
        except StoreUnavailable:
            return None

    return eventually(answer)[0]


def test_after_a_lossy_failover_only_the_cursors_of_the_lost_tail_are_refused(
    pair, start_server, connect
):
    server = start_server("--keep-events", "1h", db=pair.db)
    api = connect(server)
    first, kept = (api.create(id).revision for id in ("first", "kept"))
    log_id = api.List().log_id
    pair.standby.catch_up(pair.primary)
    pair.standby.stop_following()
    lost = [api.create(f"lost{n}").revision for n in range(3)]
    page_token = api.List(page_size=1).next_page_token
    pair.primary.stop(crash=True)
    pair.standby.promote()

    new = [patiently(api.create, f"new{n}").revision for n in range(5)]
    assert min(new) > max(lost)
    for revision in lost:
        for known_log in (log_id, ""):
            with pytest.raises(LogReplaced, match="failed over"):
                next(api.Watch(after_revision=revision, log_id=known_log))
    with pytest.raises(LogReplaced):
        api.List(page_size=1, page_token=page_token)

    expected = [(kept, "kept"), *((revision, f"new{n}") for n, revision in enumerate(new))]
    for filter in ({}, {"names": [""]}):
        with api.Watch(after_revision=first, log_id=log_id, filter=filter) as resumed:
            assert take(resumed, 6) == expected
    with api.Watch(after_revision=kept, log_id=log_id) as resumed:
        assert take(resumed, 5) == expected[1:]
        assert [(api.create("live").revision, "live")] == take(resumed, 1)
    assert "revisions jump ahead" in server.log

    server.kill()
    api = connect(start_server("--keep-events", "0.1s", db=pair.db))
    eventually(lambda: not sql(pair.db + "?target_session_attrs=read-write", "TABLE events"))


def test_after_a_switchover_no_read_comes_from_the_old_primary_and_no_cursor_is_disturbed(
    pair, start_server, connect
):
    a, b = (connect(start_server(db=pair.db)) for _ in range(2))
    before = a.create("before").revision
    for _ in range(8):
        # Each reader thread now has a connection to the old primary.
        assert b.get("before") == a.get("before")
    with synced_watch(b):
        log_id = b.List().log_id
        sql(pair.primary.url(), "ALTER SYSTEM SET default_transaction_read_only = on")
        sql(pair.primary.url(), "SELECT pg_reload_conf()")
        eventually(lambda: sql(pair.primary.url(), "SHOW transaction_read_only") == [("on",)])
        pair.standby.catch_up(pair.primary)
        pair.standby.promote()
        for number in range(20):
            written = patiently(a.create, f"after{number}")
            assert [patiently(api.get, written.id) for api in (a, b)] == [
                without_worker(written)
            ] * 2
    with b.Watch(after_revision=before, log_id=log_id) as resumed:
        assert [id for _, id in take(resumed, 20)] == [f"after{n}" for n in range(20)]
    assert len(read_log(b)) == 21


def test_an_open_watch_goes_on_if_it_was_told_nothing_of_the_lost_tail(
    postgres, start_server, connect
):
    """The promotion is written into the counter, since a real one mostly ends the stream."""
    db = postgres.create_database()
    api = connect(start_server(db=db))
    kept = [api.create(id).revision for id in ("a", "b")][-1]
    failures = {"states": ["STATE_FAILED"]}
    with (
        api.Watch(after_revision=kept, filter=failures, until_done=True) as silent,
        api.Watch(after_revision=kept) as told,
    ):
        assert next(silent).synced
        # Any ending wakes a watch that waits for all work, and so moves its cursor.
        lost = api.Cancel(id="a").operation.revision
        assert take(told, 1) == [(lost, "a")]
        api.List()
        resumed = kept + 10**9
        sql(
            db,
            f"WITH lost AS (DELETE FROM events WHERE revision > {kept}) "
            f"UPDATE counter SET revision = {resumed}, gaps = '[[{kept}, {resumed}]]'",
        )
        failed = api.Report(id="b", updates=[{"fail": {"code": "no"}}]).operation
        assert take(silent, 1) == [(failed.revision, "b")]
        with pytest.raises(LogReplaced):
            take(told, 1)


def test_a_snapshot_that_spans_a_failover_is_never_synced(postgres, start_server):
    """The reader's window is small, so that the server waits between the snapshot's pages."""
    db = postgres.create_database()
    options = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]
    with Api(start_server(db=db).address, options=options) as api:
        for _ in range(12):
            api.create(run={"approval": {"key": "k", "prompt": "x" * 900_000}})
        with api.Watch() as stream:
            assert not next(stream).HasField("revision")
            sql(db, "UPDATE counter SET origin = 1")
            patiently(api.create)
            with pytest.raises(StoreUnavailable):
                stream.until(lambda response: response.synced)
