"""Writes the dumps of today's database format: `python -m tests.compat.dumps`.

Run it once for each new migration. The dumps of earlier formats stay as they are.
"""

import json
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from google.protobuf.json_format import MessageToDict

from runwatch_server.sql.schema import VERSION_TABLE
from tests.support import receivers
from tests.support.api import Api, Stream
from tests.support.postgres import Postgres, sql
from tests.support.servers import Server, eventually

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


def fill_more(api, receiver):
    """Limits, output, accounts, deltas, a purge, a tree and a webhook. Gives reads of them all."""
    hook = api.CreateWebhook(url=receiver.url, filter={"ids": ["task"]}).webhook.id
    api.SetGroup(group_id="sweep", limits={"max_parallel": 2, "budget_usd": "50", "size": 9})
    limited = {"group_id": "sweep", "locks": ["volume"], "priority": 7, "tags": {"team": "red"}}
    held = api.Create(spec={"id": "holder", **limited}, lease=HOUR).claim_token
    api.create("blocked", **limited | {"locks": ["volume", "gpu"]})
    api.SetGroup(group_id="sweep", limits={"paused": True})
    for step in range(1, 6):
        spend = {"spend": {"key": "tokens", "add_usd": "0.00001876875"}}
        api.report("holder", {"progress": {"current": step}}, spend, claim_token=held)
        chunks, points = (
            [{"text": f"step {step} ✓\n"}],
            [{"name": "loss", "step": step, "value": 1}],
        )
        api.Append(
            id="holder", claim_token=held, chunks=chunks, points=points, request_id=f"{step}"
        )

    api.Grant(points="25", account="acme", request_id="paid")
    api.create("task", account="acme", generation={"points_per_image": "2.5"})
    api.report("task", {"image": {"index": 0, "url": "u"}})
    api.Refund(id="task", points="1", reason="blurry", request_id="refund")
    api.report("task", {"spend": {"key": "gpu", "add_usd": "0.02"}})
    api.Debit(account="acme", points="3", request_id="debit")
    api.Adjust(id="task", usd="4.03", reason="a late invoice", request_id="adjust")
    api.create("erased")
    api.report("erased", {"spend": {"cost_usd": "2"}}, {"succeed": {}})
    api.Purge(filter={"ids": ["erased"]})
    api.Create(spec={"id": "root", "name": "research", "policy": {"budget_usd": "5"}}, lease=HOUR)
    api.Create(spec={"id": "child", "parent_id": "root"}, lease=HOUR)
    api.create("paid", parent_id="child")
    api.report("paid", {"spend": {"cost_usd": "1.5"}}, {"succeed": {}})
    delivered = {"webhook_id": hook, "state": "DELIVERY_STATE_DELIVERED"}
    eventually(lambda: api.ListDeliveries(**delivered).deliveries)
    return [
        *(("Get", {"id": id}) for id in ("holder", "blocked", "task", "root", "child")),
        *((name, {"id": "holder"}) for name in ("ListEvents", "ReadOutput", "GetMetrics")),
        ("GetGroup", {"group_id": "sweep"}),
        ("ListEntries", {"account": "acme"}),
        ("GetUsage", {"group_by": ["day", "account", "root_name", "tag:team"]}),
        # Its delivery is left out, since that is deleted once the dump is 30 days old.
        ("ListWebhooks", {}),
    ]


def read(api, name, request):
    """The answer as JSON, or of a stream its first response."""
    answer = getattr(api, name)(**request)
    return MessageToDict(next(answer) if isinstance(answer, Stream) else answer)


def everything(api):
    """All that a caller can read."""
    ids = [operation.id for operation in api.list()]
    return {
        "operations": [api.get(id) for id in ids],
        "histories": [api.ListEvents(id=id) for id in ids],
        "others": [api.GetBalance(), api.GetReceiptKeys(), api.GetGroup(group_id="g")],
    }


def write(name, db, dump):
    with tempfile.TemporaryDirectory() as folder, receivers.Receiver() as receiver:
        server = Server(db, folder, *receivers.FLAGS)
        token = server.token("fixture")
        more = server.token(
            "more", "--workspace", "more", "--allow", "submit,work,cancel,billing,admin"
        )
        try:
            with Api(server.start().address, token=token) as api:
                facts = {"token": token, "claims": fill(api), "log_id": api.List().log_id}
                for part, messages in everything(api).items():
                    facts[part] = list(map(MessageToDict, messages))
            with Api(server.address, token=more) as api:
                calls = [[*call, read(api, *call)] for call in fill_more(api, receiver)]
                facts["more"] = {"token": more, "calls": calls}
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
