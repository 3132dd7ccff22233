"""A database written by a release opens, whole, in every later one."""

import json
import sqlite3
import subprocess
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import jwt
import pytest
from google.protobuf.json_format import MessageToDict

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.output_service_pb2 import MetricSummary
from runwatch_server import admin
from runwatch_server.drivers import connect
from tests.compat.dumps import FOLDER, TAGGED, everything, read
from tests.support.api import Api
from tests.support.postgres import sql

pytestmark = pytest.mark.slow

FORMATS = sorted({dump.name.partition("-")[0] for dump in FOLDER.glob("*.sql")})


def assert_holds(found, stored, path=""):
    """A later release may add fields. A lease is extended after an outage."""
    if isinstance(stored, dict):
        for name in stored.keys() - {"expiresAt"}:
            assert_holds(found.get(name), stored[name], f"{path}.{name}")
    elif isinstance(stored, list):
        for position, pair in enumerate(zip(found, stored, strict=True)):
            assert_holds(*pair, f"{path}[{position}]")
    else:
        assert found == stored, path


def load(format, backend, db):
    dump = FOLDER / f"{format}-{backend}.sql"
    facts = json.loads(dump.with_suffix(".json").read_text())
    if backend == "postgres":
        sql(db, dump.read_text())
    else:
        with closing(sqlite3.connect(db)) as connection:
            connection.executescript(dump.read_text())
    return facts


@pytest.mark.parametrize("format", FORMATS)
def test_a_released_database_opens_whole_and_goes_on(format, backend, db, start_server):
    facts = load(format, backend, db)
    server = start_server("--keep-events", "5000w", db=db)
    with Api(server.address, token=facts["token"]) as api:
        for part, messages in everything(api).items():
            assert_holds(list(map(MessageToDict, messages)), facts[part], part)
        assert {operation.state for operation in api.list()} == set(pb.State.values()) - {0}
        assert api.List().log_id == facts["log_id"]
        assert [operation.id for operation in api.list(tags={"gpu": "yes"})] == [TAGGED["id"]]

        balance = api.GetBalance().balance
        assert api.Grant(points="100", request_id="payment").balance == balance
        assert api.Create(spec=TAGGED).operation.revision == api.get(TAGGED["id"]).revision
        for id, token in facts["claims"].items():
            reported = api.report(id, {"progress": {"current": 1}}, claim_token=token)
            assert reported.has_checkpoint
            assert api.ListEvents(id=id).events[-1].operation == reported
            api.report(id, {"requeue": {}}, claim_token=token)
            assert api.Claim(filter={"ids": [id]}).checkpoint.string_value == id
        api.Cancel(id="queued-generation")
        remaining = api.GetBalance().balance.remaining_points
        assert int(remaining) == int(balance.remaining_points) + 5
        assert api.Decide(id="awaiting-run", key="wire", decision="DECISION_APPROVED").operation

        receipt = api.get("succeeded-generation").generation.images[0].receipt
        keys = jwt.PyJWKSet.from_json(api.GetReceiptKeys().jwks)
        claims = jwt.decode(receipt, keys[jwt.get_unverified_header(receipt)["kid"]], ["EdDSA"])
        assert claims["task_id"] == "succeeded-generation"


@pytest.mark.parametrize("format", FORMATS[1:])
def test_its_output_accounts_limits_and_webhooks_open_too(format, backend, db, start_server):
    more = load(format, backend, db)["more"]
    server = start_server("--keep-events", "5000w", "--keep-output", "5000w", db=db)
    with Api(server.address, token=more["token"]) as api:
        for name, request, answer in more["calls"]:
            assert answer
            assert_holds(read(api, name, request), answer, name)
        assert not api.Claim().claim_token
        (holder,) = api.Compare(filter={"ids": ["holder"]}).rows
        assert holder.metrics == {
            "loss": MetricSummary(last=1, min=1, max=1, last_step=5, points=5)
        }


def test_todays_format_has_its_dumps(tmp_path):
    with connect.connect(str(tmp_path / "new.db"), create=True) as database:
        connect.migrate(database)
        with database.engine.connect() as connection:
            today = connection.exec_driver_sql(f"SELECT * FROM {connect.VERSION_TABLE}").scalar()
    assert today in FORMATS, "run python -m tests.compat.dumps"


def test_the_first_formats_work_counts_in_usage_and_its_balance_has_an_opening(
    backend, db, start_server
):
    facts = load("0001", backend, db)
    with Api(start_server(db=db).address, token=facts["token"]) as api:
        operations, total = api.list(), api.GetUsage().total
        costs = sum(Decimal(operation.cost_usd) for operation in operations)
        assert abs(Decimal(total.cost_usd) - costs) <= Decimal("0.000001") < costs
        assert total.net_charged_points == api.GetBalance().balance.net_charged_points
        (opening,) = api.ListEntries().entries
        assert opening.points == api.GetBalance().balance.remaining_points
        spends = [{"spend": {"cost_usd": "0.2"}}, {"spend": {"add_usd": "0.5"}}]
        found = api.report("running-run", *spends, claim_token=facts["claims"]["running-run"])
        assert (found.cost_usd, dict(found.spend_usd)) == ("0.750000", {"": "0.750000"})


def test_an_older_dump_that_is_restored_over_a_migrated_database_migrates_again(
    postgres, program, tmp_path
):
    db, dump = postgres.create_database(), tmp_path / "before.dump"
    load("0002", "postgres", db)
    programs = Path(program("postgres")).parent
    subprocess.run([programs / "pg_dump", "-Fc", "-f", dump, db], check=True)
    for _ in range(2):
        assert [token.name for token in admin.list_tokens(db)] == ["fixture", "more"]
        subprocess.run([programs / "pg_restore", "-c", "--if-exists", "-d", db, dump], check=True)
