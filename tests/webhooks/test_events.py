"""Which events a webhook gets, and what their requests hold."""

from datetime import timedelta
from decimal import Decimal

import pytest
from google.protobuf.json_format import ParseDict
from sqlalchemy import select

from runwatch import InvalidField, LimitExceeded, NotFound, RequestIdReused
from runwatch.v1.event_pb2 import Event
from runwatch.v1.operation_pb2 import GroupLimits
from runwatch.v1.status_service_pb2 import Group
from runwatch.v1.webhook_service_pb2 import DELIVERY_STATE_DELIVERED, Webhook
from runwatch_server.common.access import Principal
from runwatch_server.common.selection import Owner
from runwatch_server.common.times import SECOND
from runwatch_server.drivers import connect
from runwatch_server.features.limits.writes import set_limits
from runwatch_server.features.webhooks.tables import outbox
from runwatch_server.features.webhooks.writes import CreateWebhook
from runwatch_server.sql.prepared import Prepared
from tests.lifecycle import work as w
from tests.lifecycle.clocked_store import SCOPE, ClockedStore, creating_write, reporting_write
from tests.support.servers import eventually


def queued(api, webhook, count):
    """The types and operations of a webhook's deliveries, once it has so many, in order."""

    def listed():
        page = api.ListDeliveries(webhook_id=webhook.id).deliveries
        return len(page) >= count and [(one.type, one.operation_id) for one in reversed(page)]

    return eventually(listed)


def test_an_ending_arrives_signed_with_its_event_and_a_line_of_text(api, receiver):
    api.create("before")
    api.report("before", w.SUCCEED)
    made = api.CreateWebhook(url=f" {receiver.url}/T1?key=a ")
    api.create("train-1", name="train")
    failure = {"code": "broken", "message": "<!channel> a & b\r\n\x1b[31m<http://x|y>"}
    api.report("train-1", w.spend("0.5"), {"fail": failure})

    (request,) = receiver.wait_for(1)
    body = request.verify(made.secret)
    assert (request.path, body["type"]) == ("/T1?key=a", "operation.ended")
    assert ParseDict(body["data"], Event()) == api.ListEvents(id="train-1").events[-1]
    assert body["timestamp"] == body["data"]["operation"]["endedAt"]
    assert body["text"] == (
        "Run train-1 (train) failed at a cost of $0.500000: "
        "&lt;!channel&gt; a &amp; b [31m&lt;http://x|y&gt;"
    )
    listing = {"webhook_id": made.webhook.id, "state": DELIVERY_STATE_DELIVERED}
    (delivery,) = eventually(lambda: api.ListDeliveries(**listing).deliveries)
    assert (delivery.id, delivery.attempts, delivery.last_status) == (request.id, 1, 204)


def test_each_webhook_gets_its_own_types_filter_and_scope(api, receiver):
    def add(*types, **filter):
        return api.CreateWebhook(url=receiver.url, types=types, filter=filter).webhook

    changed, asked = "operation.state_changed", "operation.approval_requested"
    failures, approvals = add(states=["STATE_FAILED"]), add(f" {asked.upper()} ", asked)
    starts, paid = add(changed, states=["STATE_RUNNING"]), add(changed, account="shop")
    elsewhere = {"workspace": api.workspace, "environment": "other"}
    api.Create(spec={"id": "far"}, scope=elsewhere)
    api.report("far", w.FAIL, scope=elsewhere)
    api.create("a")
    for update in (w.START, w.PROGRESS, w.ask(), w.CANCELLED):
        api.report("a", update)
    api.create("b", account="shop")
    api.report("b", w.FAIL)

    assert queued(api, paid, 2) == [(changed, "b")] * 2
    assert queued(api, failures, 1) == [("operation.ended", "b")]
    assert queued(api, approvals, 1) == [(asked, "a")]
    assert queued(api, starts, 1) == [(changed, "a")]
    assert len({request.id for request in receiver.wait_for(5)}) == 5


@pytest.mark.parametrize("result", ["x" * 30_000, "\n" * 15_000], ids=["stored", "in JSON"])
def test_a_large_event_is_cut_down(api, receiver, result):
    api.CreateWebhook(url=receiver.url)
    api.create("a", tags={"team": "red"})
    revision = api.report("a", {"succeed": {"result": {"string_value": result}}}).revision
    body = receiver.wait_for(1)[0].json
    assert body["truncated"] is True
    assert body["data"] == {
        "revision": str(revision),
        "operation": {"id": "a", "state": "STATE_SUCCEEDED"},
    }


def test_a_group_warns_once_at_80_percent_and_once_at_its_budget(api, receiver):
    webhook = api.CreateWebhook(url=receiver.url, types=["group.budget_warning"]).webhook
    api.CreateWebhook(url=receiver.url, types=["group.budget_warning"], filter={"group_id": "h"})
    api.SetGroup(group_id="g", limits={"budget_usd": "10"})
    api.create("a", group_id="g")
    for total in ("7.99", "8", "9", "10"):
        api.report("a", w.spend(total))
    api.SetGroup(group_id="g", limits={"budget_usd": "20"})
    api.create("b", group_id="g")
    api.report("b", w.spend("7"))

    assert sorted(request.json["text"] for request in receiver.wait_for(3)) == [
        "Group g has reached its budget: $10.000000 of $10.000000",
        "Group g is nearing its budget: $17.000000 of $20.000000",
        "Group g is nearing its budget: $8.000000 of $10.000000",
    ]
    assert len(queued(api, webhook, 3)) == 3


@pytest.mark.slow
def test_a_running_machine_warns_with_no_report(api, receiver):
    api.CreateWebhook(url=receiver.url, types=["group.budget_warning"])
    api.SetGroup(group_id="g", limits={"budget_usd": "1"})
    api.create("a", group_id="g", job={}, policy={"max_runtime": timedelta(hours=1)})
    api.report("a", w.up("3600"))
    eventually(lambda: any("reached" in request.json["text"] for request in receiver.requests))
    *early, last = sorted(
        (request.json for request in receiver.requests), key=lambda b: b["timestamp"]
    )
    assert last["data"]["budgetUsedUsd"] == "1.000000"
    # On a stalled machine the timer may find both marks passed, and only the second is sent.
    assert all("0.8" <= body["data"]["budgetUsedUsd"] < "1" for body in early)


@pytest.mark.parametrize("clear", [[], ["budget_usd"]], ids=["raised", "removed"])
def test_a_budget_that_stops_work_warns_although_the_same_commit_changes_it(db, clear):
    with connect.connect(db, create=True) as database:
        connect.migrate(database)
    store, group = ClockedStore(database), Owner("g", *SCOPE)
    store.run(CreateWebhook(SCOPE, Webhook(types=["group.budget_warning"]), None))
    store.run(set_limits(group, GroupLimits(budget_usd="1"), (), Principal("")))
    store.run(creating_write({"id": "a", "group_id": "g", "job": {}}))
    store.run(reporting_write("a", updates=[w.up("3600")]))
    store.now += 2 * SECOND
    store.run(set_limits(group, GroupLimits(budget_usd="50"), clear, Principal("")))
    code = store.get("a").failure.code
    sent = store.read(lambda session: session.read(Prepared(select(outbox.c.data))))
    store.close()
    assert code == "group_budget_reached"
    (warning,) = (Group.FromString(data) for (data,) in sent)
    assert (warning.budget_used_usd, Decimal(warning.limits.budget_usd)) == ("1.000000", 1)
    assert warning.HasField("budget_reached_at")


def test_a_repeated_create_gives_the_same_webhook_and_no_list_has_its_secret(api, receiver):
    made = api.CreateWebhook(url=receiver.url, request_id="once")
    assert api.CreateWebhook(url=receiver.url, request_id="once") == made
    with pytest.raises(RequestIdReused):
        api.CreateWebhook(url=f"{receiver.url}/other", request_id="once")
    assert list(api.ListWebhooks().webhooks) == [made.webhook]
    with pytest.raises(NotFound):
        api.DeleteWebhook(id=made.webhook.id, scope={"workspace": f"{api.workspace}-other"})
    api.DeleteWebhook(id=made.webhook.id)
    with pytest.raises(NotFound):
        api.ListDeliveries(webhook_id=made.webhook.id)


@pytest.mark.slow
def test_a_scope_has_at_most_100_webhooks_which_are_listed_in_pages(api, receiver):
    made = [api.CreateWebhook(url=receiver.url).webhook for _ in range(100)]
    with pytest.raises(LimitExceeded, match="100 webhooks"):
        api.CreateWebhook(url=receiver.url)
    first = api.ListWebhooks(page_size=60)
    second = api.ListWebhooks(page_size=60, page_token=first.next_page_token)
    assert ([*first.webhooks, *second.webhooks], second.next_page_token) == (made, "")


@pytest.mark.slow
def test_a_burst_is_delivered_whole_and_listed_in_pages(api, receiver):
    id = api.CreateWebhook(url=receiver.url, types=["operation.state_changed"]).webhook.id
    api.BatchCreate(specs=[{"id": f"op{n}"} for n in range(450)])
    sent = {request.id for request in receiver.wait_for(450)}
    first = api.ListDeliveries(webhook_id=id, page_size=300)
    second = api.ListDeliveries(webhook_id=id, page_size=300, page_token=first.next_page_token)
    listed = [*first.deliveries, *second.deliveries]
    assert [one.operation_id for one in listed] == [f"op{n}" for n in reversed(range(450))]
    assert ({one.id for one in listed}, second.next_page_token) == (sent, "")


@pytest.mark.parametrize("theirs", [{"account": "ana"}, {"tags": {"a": "b"}}, {"ids": ["a"]}])
def test_one_customers_webhook_cannot_ask_for_every_groups_warnings(api, receiver, theirs):
    asked = {"url": receiver.url, "types": ["operation.ended", "group.budget_warning"]}
    with pytest.raises(InvalidField, match="every group's warnings"):
        api.CreateWebhook(**asked, filter=theirs)
    api.CreateWebhook(**asked, filter=theirs | {"group_id": "g"})
