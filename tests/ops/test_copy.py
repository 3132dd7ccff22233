"""`runwatch db copy`, from a SQLite file to PostgreSQL."""

import sqlite3
from contextlib import closing
from pathlib import Path

import jwt
import pytest
from google.protobuf.json_format import MessageToDict

from runwatch.shared.errors import SetupError
from runwatch_server import admin
from runwatch_server.drivers import transfer
from tests.cli.terminal import Terminal
from tests.compat.dumps import HOUR, everything, fill
from tests.compat.test_databases import assert_holds, load
from tests.ops.manual import example
from tests.replicas.faults import end_session, read_log, sessions, take
from tests.support.altered import dies_before_copying_the_last_table, faulty
from tests.support.api import Api
from tests.support.postgres import sql
from tests.support.receivers import FLAGS, Receiver
from tests.support.servers import clean_environment, eventually, run_command
from tests.support.shell import run_script

pytestmark = pytest.mark.slow

ODD_TEXT = "a\tb\\N \\. 'é' \"✓\"\r\n\\"


@pytest.fixture
def target(postgres):
    return postgres.create_database()


@pytest.fixture
def old(tmp_path):
    """A file in the first format, and the facts that it holds."""
    return (path := str(tmp_path / "old.db")), load("0001", "sqlite", path)


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())


def tables(url):
    return [name for (name,) in sql(url, "SELECT relname FROM pg_stat_user_tables")]


def test_everything_goes_on_in_the_copy(start_server, connect, target, tmp_path):
    server = start_server(*FLAGS, db=tmp_path / "runwatch.db")
    token = admin.create_token(server.db, "all", [], [], ["*", "admin"], seconds=3600)
    api = connect(server, token=token)

    def readings(api):
        return [
            everything(api)["histories"],
            [api.get(id) for id in ("succeeded-job", "succeeded-generation", "blocked")],
            list(api.ReadOutput(id="holder")),
            api.GetMetrics(id="holder"),
            api.ListEntries(account="ann"),
            api.GetUsage(group_by=["tag:odd"], filter={"account": "ann"}),
            api.WhoAmI(),
            api.GetReceiptKeys(),
            api.ListWebhooks(),
        ]

    with Receiver() as receiver:
        receiver.answer = lambda request: (503, {"retry-after": "3600"})
        webhook = api.CreateWebhook(url=receiver.url, filter={"ids": ["succeeded-run", "holder"]})
        claims = fill(api)
        api.Grant(account="ann", points="5", request_id="paid")
        api.Debit(account="ann", points="1", reason=ODD_TEXT, request_id="fee")
        spec = {"id": "holder", "locks": ["gpu"], "account": "ann", "tags": {"odd": 'é"\\ ✓'}}
        held = {"claim_token": api.Create(spec=spec, lease=HOUR).claim_token}
        api.create("blocked", locks=["gpu"])
        api.report("holder", {"spend": {"cost_usd": "0.3"}}, **held)
        output = {"chunks": [{"text": ODD_TEXT}], "points": [{"name": "loss", "value": 0.5}]}
        api.Append(id="holder", request_id="once", **output, **held)
        ticket, log, log_id = (
            api.CreateTicket(ids=["holder"]).ticket,
            read_log(api),
            api.List().log_id,
        )
        (refused,) = receiver.wait_for(1)
        eventually(
            lambda: api.ListDeliveries(webhook_id=webhook.webhook.id).deliveries[0].last_status
        )
        before = readings(api)
        # The latest commits are then only in the -wal file.
        server.kill()

        script = example("db copy").replace("postgresql://runwatch@db.internal/runwatch", target)
        assert "Copied and verified" in run_script(script, tmp_path)
        receiver.answer = lambda request: (204, {})
        server = start_server(*FLAGS, db=target)
        api = connect(server, token=token)
        assert api.Grant(account="ann", points="5", request_id="paid")
        api.Append(id="holder", request_id="once", **output, **held)
        assert readings(api) == before
        assert connect(server, token=ticket).get("holder").id == "holder"
        receipt = api.get("succeeded-generation").generation.images[0].receipt
        assert jwt.decode(receipt, jwt.PyJWKSet.from_json(api.GetReceiptKeys().jwks).keys[0])

        with api.Watch(after_revision=log[-2].revision, log_id=log_id) as stream:
            assert not api.Claim(filter={"ids": ["blocked"]}).claim_token
            ended = api.report("holder", {"succeed": {}}, **held).revision
            last = log[-1].revision
            assert take(stream, 2) == [(last, "holder"), (ended, "holder")]
        assert api.Claim(filter={"ids": ["blocked"]}).claim_token
        for id, claim in claims.items():
            api.report(id, {"requeue": {}}, claim_token=claim)
            assert api.Claim(filter={"ids": [id]}).checkpoint.string_value == id

        assert receiver.wait_for(2)[1].verify(webhook.secret)["data"]["operation"]["id"] == "holder"
        api.Redeliver(webhook_id=webhook.webhook.id, delivery_id=refused.id)
        again = receiver.wait_for(3)[2]
        assert (again.id, again.body) == (refused.id, refused.body)
    assert "Traceback" not in server.log


def test_a_killed_copy_leaves_an_old_source_whole_and_nothing_to_serve_and_can_be_rerun(
    old, target, start_server
):
    source, facts = old
    before = dump(source)
    dying = faulty(dies_before_copying_the_last_table)
    variables = clean_environment(TERM="xterm", COLUMNS="80")
    with Terminal([*dying, "db", "copy", source, target], variables) as terminal:
        assert terminal.finish() == -9, terminal.text
    assert "Copying and verifying" in terminal.text
    assert dump(source) == before
    for command in (("serve", "--listen", "127.0.0.1:0"), ("token", "create", "a")):
        refused = run_command(*command, "--db", target, check=False)
        assert "has not finished; run `runwatch db copy` again" in refused.stderr

    run_command("db", "copy", f" sqlite:///{source}", target)
    assert dump(source) == before
    server = start_server("--keep-events", "5000w", db=target)
    with Api(server.address, token=facts["token"]) as api:
        for part, messages in everything(api).items():
            assert_holds(list(map(MessageToDict, messages)), facts[part], part)
        assert api.List().log_id == facts["log_id"]
    with pytest.raises(SetupError, match="is not empty"):
        admin.copy_database(source, target, print)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE events SET ending = NOT ending WHERE revision = 1",
        "DELETE FROM events WHERE revision = 1",
    ],
)
def test_a_copy_that_differs_is_not_committed(old, target, monkeypatch, damage):
    read_back = transfer._read_back

    def damaged(writer, table, advance):
        writer.exec_driver_sql(damage)
        return read_back(writer, table, advance)

    monkeypatch.setattr(transfer, "_read_back", damaged)
    with pytest.raises(SetupError, match="the copy of the table events differs"):
        admin.copy_database(old[0], target, lambda done, total: None)
    assert tables(target) == ["runwatch_version"]


def test_a_damaged_source_and_a_lost_target_are_each_named(old, target):
    def cut_off(done, total):
        for pid in sessions(target, "application_name LIKE 'runwatch%'"):
            end_session(target, pid)

    with pytest.raises(SetupError, match="PostgreSQL at"):
        admin.copy_database(old[0], target, cut_off)
    with closing(sqlite3.connect(old[0])) as connection, connection:
        connection.execute("UPDATE tags SET value = CAST(x'ff' AS text)")
    with pytest.raises(SetupError, match="cannot read the table tags of the source"):
        admin.copy_database(old[0], target, lambda done, total: None)
    assert tables(target) == ["runwatch_version"]


def test_large_rows_go_in_small_batches():
    assert [len(batch) for batch in transfer._batches([[b"x" * 2**20]] * 9)] == [4, 4, 1]
    assert [len(batch) for batch in transfer._batches([[1]] * 5001)] == [5000, 1]


def test_what_cannot_be_copied_is_refused_with_the_cause_and_nothing_is_made(
    server, old, target, tmp_path
):
    source, missing = old[0], str(tmp_path / "missing.db")
    for arguments, cause in [
        ((server.db, target), "is in use by another server; a copy needs the file to itself"),
        ((target, missing), "the arguments are swapped"),
        ((source, missing), "^SOURCE must be a SQLite file, and TARGET a URL"),
        ((target, target), "^SOURCE must be a SQLite file"),
        ((missing, target), "there is no database at .*; check SOURCE"),
        ((source, "postgresql://a:b@c@d/e"), "TARGET is not a URL like"),
        ((source, f"{target}_mistyped"), "does not exist"),
    ]:
        with pytest.raises(SetupError, match=cause):
            admin.copy_database(*arguments, print)
    assert not tables(target)
    assert not Path(missing).exists()
    sql(target, "CREATE TABLE orders (id int)")
    with pytest.raises(SetupError, match="is not empty: it has the table 'orders'"):
        admin.copy_database(source, target, print)
    assert tables(target) == ["orders"]
