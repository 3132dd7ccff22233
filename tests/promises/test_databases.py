"""A database written by a release opens, whole, in every later one."""

import json
import sqlite3
from contextlib import closing

import jwt
import pytest
from google.protobuf.json_format import MessageToDict

from runwatch.v1 import operation_pb2 as pb
from runwatch_server.store import opening
from tests.promises.dumps import FOLDER, TAGGED, everything
from tests.support.api import Api
from tests.support.postgres import sql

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


@pytest.mark.parametrize("format", FORMATS)
def test_a_released_database_opens_whole_and_goes_on(format, backend, db, start_server):
    dump = FOLDER / f"{format}-{backend}.sql"
    facts = json.loads(dump.with_suffix(".json").read_text())
    if backend == "postgres":
        sql(db, dump.read_text())
    else:
        with closing(sqlite3.connect(db)) as connection:
            connection.executescript(dump.read_text())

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


def test_todays_format_has_its_dumps(tmp_path):
    with opening.connect(str(tmp_path / "new.db"), create=True) as database:
        opening.migrate(database)
        with database.engine.connect() as connection:
            today = connection.exec_driver_sql(f"SELECT * FROM {opening.VERSION_TABLE}").scalar()
    assert today in FORMATS, "run python -m tests.promises.dumps"
