"""Writes the dumps of today's database format: `python -m tests.promises.dumps`.

Run it once for each new migration. The dumps of earlier formats stay as they are.
"""

import json
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from google.protobuf.json_format import MessageToDict

from runwatch_server.store.opening import VERSION_TABLE
from tests.support.api import Api
from tests.support.postgres import Postgres, sql
from tests.support.servers import Server

FOLDER = Path(__file__).with_name("databases")
HOUR = {"worker": "w", "duration": {"seconds": 3600}}
TAGGED = {
    "id": "queued-run",
    "name": "naïve ✓",
    "group_id": "g",
    "tags": {"team": "red", "gpu": "yes"},
    "input": {"struct_value": {"n": 1, "list": [True, None]}},
}


def fill(api):
    """Every kind in every state that it has. Gives the claim tokens, by id."""
    api.Grant(points="100", request_id="payment")
    api.Create(spec=TAGGED)
    api.create("awaiting-run", run={"approval": {"key": "wire", "prompt": "Pay?"}})
    kinds = {"run": {}, "job": {}, "generation": {"image_count": 2, "points_per_image": "2.5"}}
    successes = {
        "run": [{"spend": {"cost_usd": "0.4"}}, {"succeed": {"result": {"number_value": 1}}}],
        "job": [{"machine_up": {"cost_per_hour": "3.6"}}, {"exit": {"exit_code": 0}}],
        "generation": [{"image": {"index": index, "url": "u"}} for index in (0, 1)],
    }
    claims = {}
    for kind, detail in kinds.items():
        spec = {kind: detail, "group_id": "g"}
        if kind != "run":
            api.create(f"queued-{kind}", **spec)
        for state in ("succeeded", "failed", "cancelled"):
            api.create(f"{state}-{kind}", **spec)
        api.report(f"succeeded-{kind}", *successes[kind])
        api.report(f"failed-{kind}", {"fail": {"code": "broken"}})
        api.Cancel(id=f"cancelled-{kind}", reason="wrong data")
        api.create(f"timed-out-{kind}", policy={"timeout": {"nanos": 1000}}, **spec)
        api.get(f"timed-out-{kind}", wait_seconds=30)
        id = f"running-{kind}"
        claims[id] = api.Create(spec={"id": id, **spec}, lease=HOUR).claim_token
        updates = [{"start": {}}, {"checkpoint": {"string_value": id}}, {"artifact": {"name": "a"}}]
        api.report(id, *updates, {"spend": {"cost_usd": "0.25"}}, claim_token=claims[id])
    api.Create(spec={"id": "starting-job", "job": {}}, lease=HOUR)
    return claims


def everything(api):
    """All that a caller can read."""
    ids = [operation.id for operation in api.list()]
    return {
        "operations": [api.get(id) for id in ids],
        "histories": [api.ListEvents(id=id) for id in ids],
        "others": [api.GetBalance(), api.GetReceiptKeys(), api.GetGroup(group_id="g")],
    }


def write(name, db, dump):
    with tempfile.TemporaryDirectory() as folder:
        server = Server(db, folder)
        token = server.token("fixture")
        try:
            with Api(server.start().address, token=token) as api:
                facts = {"token": token, "claims": fill(api), "log_id": api.List().log_id}
                for part, messages in everything(api).items():
                    facts[part] = list(map(MessageToDict, messages))
        finally:
            server.kill()
    version, statements = dump(db)
    target = FOLDER / f"{version}-{name}.sql"
    if not target.exists():
        target.write_text(statements)
        target.with_suffix(".json").write_text(json.dumps(facts, separators=(",", ":")) + "\n")
        print("wrote", target.name)


def main():
    version_query = f"SELECT * FROM {VERSION_TABLE}"

    def dump_sqlite(path):
        with closing(sqlite3.connect(path)) as connection:
            (version,) = connection.execute(version_query).fetchone()
            return version, "\n".join(connection.iterdump()) + "\n"

    def dump_postgres(url):
        command = [postgres.bin / "pg_dump", "--inserts", "--no-owner", url]
        lines = subprocess.check_output(command, text=True).splitlines(keepends=True)
        # Without comments and psql's own commands, any driver can run it.
        statements = "".join(line for line in lines if not line.startswith(("--", "\\", "\n")))
        return sql(url, version_query)[0][0], statements

    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, closing(Postgres()) as postgres:
        write("sqlite", Path(folder, "runwatch.db"), dump_sqlite)
        write("postgres", postgres.start().create_database(), dump_postgres)


if __name__ == "__main__":
    main()
