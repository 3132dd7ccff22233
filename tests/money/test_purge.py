"""A purge leaves amounts, and nothing else that a customer gave."""

from pathlib import Path

import pytest

from runwatch._errors import InvalidField, NotFound
from tests.lifecycle import work as w
from tests.support.api import Api, events_of
from tests.support.postgres import sql
from tests.support.servers import eventually

SECRET = "sesame"


def serve_customer(api, id, account=SECRET, **spec):
    text = {"string_value": SECRET}
    order = {"points_per_image": "2", "parameters": {"prompt": SECRET}}
    api.create(id, account=account, tags={"who": SECRET}, input=text, generation=order, **spec)
    progress = [
        {
            "id": id,
            "scope": {"workspace": api.workspace},
            "updates": [{"progress": {"current": n, "message": SECRET}}],
        }
        for n in range(600)
    ]
    api.BatchReport(reports=progress)
    api.Append(id=id, chunks=[{"text": SECRET}], points=[{"name": SECRET}], request_id=id)
    api.report(id, {"checkpoint": text}, w.spend("0.5"), w.image(0, url=SECRET))
    api.Refund(id=id, points="1", reason=SECRET, request_id=id)


def read_log(api, **filter):
    with api.Watch(after_revision=0, filter=filter) as stream:
        return events_of(stream.until(lambda response: response.synced))


def stored(db):
    if not db.startswith("postgresql:"):
        return b"".join(file.read_bytes() for file in Path(db).parent.glob("runwatch.db*"))
    tables = sql(db, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    return repr([sql(db, f"TABLE {name}") for (name,) in tables]).encode()


@pytest.mark.slow
def test_a_purged_customer_leaves_amounts_and_tombstones_and_no_word(start_server, db):
    expiring = start_server("--keep-operations", "0.1s", db=db)
    with Api(expiring.address) as api:
        api.Grant(points="5", account=SECRET, request_id="payment")
        api.create("expired", account=SECRET, tags={"who": SECRET})
        api.report("expired", w.spend("0.25"), w.SUCCEED)
        eventually(lambda: not api.list())
    expiring.kill()
    server = start_server(db=db)
    other = start_server(db=db) if db.startswith("postgresql:") else server
    with Api(server.address) as api, Api(other.address) as far, far.Watch(filter={"group_id": "g"}):
        api.create("bystander")
        serve_customer(api, "task", group_id="g")
        api.create("waiting", account=SECRET)
        before, usage = read_log(api), api.GetUsage().total

        first = api.Purge(filter={"account": SECRET})
        assert (first.purged, first.unfinished, first.account_renamed_to) == (1, 1, "")
        with pytest.raises(NotFound):
            api.get("task")
        after = read_log(far)
        assert [(e.revision, e.operation.state, e.operation.cost_usd) for e in after] == [
            (e.revision, e.operation.state, e.operation.cost_usd) for e in before
        ]
        assert {e.operation.id for e in after if not e.purged} == {"bystander", "waiting"}
        assert read_log(far, group_id="g") == [event for event in after if event.purged]
        assert after[-2].operation.generation.settlement.refunded_later_points == "1"

        api.Cancel(id="waiting")
        api.Debit(account=SECRET, points="4", reason=SECRET, request_id="closing")
        pseudonym = api.Purge(filter={"account": SECRET}).account_renamed_to
        assert [e.points for e in api.ListEntries(account=pseudonym).entries] == [
            "-4",
            "1",
            "-2",
            "5",
        ]
        (row,) = api.GetUsage(group_by=["account", "tag:who"]).rows
        assert (dict(row.keys), row.cost_usd) == ({"account": pseudonym, "tag:who": ""}, "0.750000")
        assert api.GetUsage().total == usage
        assert SECRET.encode() not in stored(db)
        assert api.create("task").state
        assert api.get("bystander")


def test_a_purge_must_be_narrow_and_leaves_what_it_does_not_name(api):
    for filter in ({}, {"names": ["a"]}, {"done": True}):
        with pytest.raises(InvalidField, match="ids, a group_id or an account"):
            api.Purge(filter=filter)
    api.BatchCreate(specs=[{"group_id": "g", "name": f"n{n % 2}"} for n in range(500)])
    api.CancelGroup(group_id="g")
    assert api.Purge(filter={"group_id": "g", "names": ["n0"]}).purged == 250
    assert {found.name for found in api.list()} == {"n1"}
    assert api.GetGroup(group_id="g").group.total == 250
    assert api.Purge(filter={"ids": ["unknown"]}).purged == 0
