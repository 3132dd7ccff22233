"""A purge leaves amounts, and nothing else that a customer gave."""

import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from runwatch.shared.errors import InvalidField, NotFound, Overloaded
from tests.lifecycle import work as w
from tests.support.api import Api, events_of
from tests.support.databases import count, stored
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
        # They may be another customer's, so a narrower watch gets them without their amounts.
        narrower = read_log(far, group_id="g")
        assert [e.revision for e in narrower] == [e.revision for e in after if e.purged]
        assert not any(e.operation.cost_usd or e.operation.HasField("generation") for e in narrower)
        assert not read_log(far, kinds=["KIND_JOB"])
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
        with pytest.raises(InvalidField, match="ids, a group_id, an account"):
            api.Purge(filter=filter)
    api.BatchCreate(specs=[{"group_id": "g", "name": f"n{n % 2}"} for n in range(500)])
    api.CancelGroup(group_id="g")
    assert api.Purge(filter={"group_id": "g", "names": ["n0"]}).purged == 250
    assert {found.name for found in api.list()} == {"n1"}
    assert api.GetGroup(group_id="g").group.deleted == {"cancelled": 250}
    assert api.Purge(filter={"ids": ["unknown"]}).purged == 0
    assert api.Purge(filter={"group_id": "g"}).purged == 250
    with pytest.raises(NotFound):
        api.GetGroup(group_id="g")


def costs(api, word):
    rows = api.GetUsage(group_by=[word]).rows
    return {row.keys[word].partition(":")[0]: float(row.cost_usd) for row in rows}


def order(api, who, id, team="vision"):
    names = {"name": f"report for {who}", "group_id": f"cart-{who}", "account": who}
    api.Grant(points="2", account=who, request_id=id)
    api.create(id, **names, tags={"team": team}, generation={"points_per_image": "2"})
    api.report(id, w.spend("9", key="tokens"), w.spend("1", key=f"key of {who}"), w.image(0))


def test_a_label_stays_in_usage_only_while_work_that_was_not_erased_has_it(api):
    order(api, "ana", "gen-ana")
    order(api, "bob", "gen-bob")
    pseudonym = api.Purge(filter={"account": "ana"}).account_renamed_to
    assert costs(api, "tag:team") == {"vision": 20}
    assert costs(api, "name") == {"report for bob": 10, "purged": 10}
    assert costs(api, "group") == {"cart-bob": 10, "purged": 10}
    assert costs(api, "spend_key") == {"": 0, "tokens": 18, "key of bob": 1, "purged": 1}
    assert not api.GetUsage(filter={"ids": ["gen-ana"]}).total.operations
    charge, _ = api.ListEntries(account=pseudonym).entries
    assert api.GetUsage(filter={"ids": [charge.operation_id]}).total.net_charged_points == "2"
    with pytest.raises(NotFound):
        api.GetGroup(group_id="cart-ana")

    # The last work with a label need not have cost anything.
    api.create("free", tags={"team": "vision"}, name="report for bob")
    api.Purge(filter={"account": "bob"})
    assert (costs(api, "tag:team")["vision"], costs(api, "name")["report for bob"]) == (20, 10)
    api.Cancel(id="free")
    api.Purge(filter={"ids": ["free"]})
    assert not {"vision", "tokens", "report for bob"} & {
        key for word in ("tag:team", "spend_key", "name") for key in costs(api, word)
    }
    assert api.GetUsage().total.cost_usd == "20.000000"


@pytest.mark.slow
def test_work_that_retention_deleted_keeps_its_labels_until_it_is_purged_too(start_server, db):
    server = start_server("--keep-operations", "0.1s", "--keep-events", "0.1s", db=db)
    with Api(server.address) as api:
        order(api, "zuleika", "gen-zuleika", "zoology")
        order(api, "bob", "gen-bob", "zoology")
        eventually(lambda: not api.list() and not count(db, "events"))
        api.Purge(filter={"account": "zuleika"})
        assert costs(api, "tag:team") == {"zoology": 20}
        assert api.GetGroup(group_id="cart-bob").group.total == 1
        assert b"zuleika" not in stored(db)
        api.Purge(filter={"account": "bob"})
        assert b"zoology" not in stored(db)


@pytest.mark.slow
def test_a_group_is_forgotten_only_once_all_its_members_are_erased(start_server, db):
    with Api(start_server("--keep-operations", "0.1s", db=db).address) as api:
        for id, group in (("ana", "cart-ana"), ("bob", "shared"), ("other", "shared")):
            api.report(api.create(id, account=id, group_id=group).id, w.FAIL)
        eventually(lambda: not api.list())
        for account in ("ana", "bob", "bob"):
            api.Purge(filter={"account": account})
        assert b"cart-ana" not in stored(db)
        assert api.GetGroup(group_id="shared").group.deleted == {"failed": 2}


def test_purges_of_the_same_work_at_once_leave_no_label_behind(api):
    for id, updates in (("paid", [w.spend("1")]), ("free", [])):
        api.report(api.create(id, name=SECRET).id, *updates, w.FAIL)
    api.Purge(filter={"ids": ["paid"]})
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: api.Purge(filter={"ids": ["free"]}), range(3)))
    assert costs(api, "name") == {"purged": 1}


@pytest.mark.parametrize("order", [[0], [0, 1], [1, 0]])
def test_work_whose_reruns_were_purged_can_be_rerun_and_is_judged_by_the_new_rerun(api, order):
    api.SetGroup(group_id="g", limits={"size": 2})
    api.create("a", group_id="g")
    api.report("a", w.FAIL)
    chain = ["a"]
    for _ in order:
        chain.append(api.report(api.Rerun(id=chain[-1]).operation.id, w.FAIL).id)
    for place in order:
        api.Purge(filter={"ids": [chain[1 + place]]})
    assert api.GetGroup(group_id="g").group.deleted == {"failed": 1}
    second = api.Rerun(id="a").operation.id
    assert chain[1] != second == api.Rerun(id="a").operation.id == api.get("a").rerun_as
    api.report(second, w.SUCCEED)
    group = api.GetGroup(group_id="g").group
    assert (group.superseded, group.deleted, group.done) == (group.total - 1, {}, False)


@pytest.mark.slow
def test_of_many_purges_at_once_those_that_are_refused_have_erased_nothing(start_server, db):
    with Api(start_server("--max-queue", "12", db=db).address) as api:
        ids = api.BatchCreate(specs=[{"group_id": "g"}] * 25).ids
        api.CancelGroup(group_id="g")
        with ThreadPoolExecutor(25) as pool:
            calls = {id: pool.submit(api.Purge, filter={"ids": [id]}) for id in ids}
        refused = {id for id, call in calls.items() if isinstance(call.exception(), Overloaded)}
        assert {found.id for found in api.list()} == refused < set(ids)
        assert {calls[id].result().purged for id in set(ids) - refused} == {1}


@pytest.mark.slow
@pytest.mark.parametrize("crash", [False, True])
def test_the_bytes_of_purged_work_go_once_a_reader_has_left(start_server, tmp_path, crash):
    server = start_server(db=(db := str(tmp_path / "runwatch.db")))
    # The files are read by another process, since closing them here would drop the reader's lock.
    search = ["grep", "-q", SECRET, db, f"{db}-wal"]
    with Api(server.address) as api, closing(sqlite3.connect(db)) as reader:
        api.create("work", input={"string_value": SECRET})
        api.Cancel(id="work")
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM inputs").fetchall()
        assert api.Purge(filter={"ids": ["work"]}).purged == 1
        assert subprocess.call(search) == 0
        if crash:
            server.kill()
        reader.rollback()
        if crash:
            server.start()
        eventually(lambda: subprocess.call(search) == 1)


def test_a_purge_can_leave_alone_what_has_ended_since_its_preview(api):
    api.BatchCreate(specs=[{"id": id, "group_id": "g"} for id in ("seen", "since")])
    api.Cancel(id="seen")
    preview = api.List().revision
    api.Cancel(id="since")
    answer = api.Purge(filter={"group_id": "g"}, through_revision=preview)
    assert (answer.purged, answer.unfinished, [o.id for o in api.list()]) == (1, 1, ["since"])
