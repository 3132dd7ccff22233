"""Every event arrives, whatever happens to its receiver or its server."""

import time
from email.utils import formatdate

import pytest

from runwatch import NotFound
from runwatch.v1 import webhook_service_pb2 as pb
from tests.lifecycle import work as w
from tests.support.api import Api, events_of
from tests.support.receivers import FLAGS, Receiver
from tests.support.servers import eventually


def end(api, id):
    api.create(id)
    return api.report(id, w.SUCCEED)


def latest(api, webhook_id, condition):
    def found():
        page = api.ListDeliveries(webhook_id=webhook_id).deliveries
        return page and condition(page[0]) and page[0]

    return eventually(found)


def test_a_failure_or_a_redirect_is_tried_again_under_the_same_id(api, receiver):
    answers = iter([(500, {}), (307, {"location": f"{receiver.url}/moved"}), (200, {})])
    receiver.answer = lambda request: next(answers)
    made = api.CreateWebhook(url=receiver.url)
    end(api, "a")
    done = latest(api, made.webhook.id, lambda one: one.state == pb.DELIVERY_STATE_DELIVERED)
    assert (done.attempts, done.last_status, done.last_error) == (3, 200, "")
    assert {(r.path, r.id, r.body) for r in receiver.requests} == {
        ("/", done.id, receiver.requests[0].body)
    }
    assert all(request.verify(made.secret) for request in receiver.requests)
    assert list(api.ListWebhooks().webhooks) == [made.webhook]


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(api, receiver, as_date):
    wait = formatdate(time.time() + 300, usegmt=True) if as_date else "300"
    receiver.answer = lambda request: (429, {"retry-after": wait})
    id = api.CreateWebhook(url=receiver.url).webhook.id
    end(api, "a")
    waiting = latest(api, id, lambda one: one.attempts)
    assert waiting.last_error == "HTTP 429: 'no_such_channel'"
    # A purge leaves the webhook, so that must not quote an answer, which may echo the operation.
    assert api.ListWebhooks().webhooks[0].last_error == "HTTP 429"
    assert 240 < waiting.next_attempt_at.seconds - waiting.created_at.seconds < 360


def test_a_refused_connection_is_a_failure_with_its_cause(api, closed_port):
    id = api.CreateWebhook(url=f"http://127.0.0.1:{closed_port}").webhook.id
    end(api, "a")
    failing = latest(api, id, lambda one: one.attempts >= 2)
    assert (failing.last_status, failing.state) == (0, pb.DELIVERY_STATE_PENDING)
    assert "ConnectError" in failing.last_error
    (webhook,) = api.ListWebhooks().webhooks
    assert (webhook.disabled, webhook.last_error) == (False, failing.last_error)
    assert webhook.failing_since.ToDatetime() >= failing.created_at.ToDatetime()
    latest(api, id, lambda one: one.attempts > failing.attempts)
    assert api.ListWebhooks().webhooks[0].failing_since == webhook.failing_since


def test_410_disables_and_records_the_gap_and_redeliver_enables(api, receiver):
    receiver.answer = lambda request: (410, {})
    id = api.CreateWebhook(url=receiver.url).webhook.id
    end(api, "refused")
    failed = latest(api, id, lambda one: one.state == pb.DELIVERY_STATE_FAILED)
    (webhook,) = api.ListWebhooks().webhooks
    assert webhook.disabled
    assert webhook.disabled_reason == "it asked for no more: HTTP 410"
    end(api, "missed")

    receiver.answer = lambda request: (204, {})
    assert api.Redeliver(webhook_id=id).queued == 1
    end(api, "later")
    sent = [request.json["data"]["operation"]["id"] for request in receiver.wait_for(3)]
    assert sorted(sent) == ["later", "refused", "refused"]
    (webhook,) = api.ListWebhooks().webhooks
    (gap,) = webhook.gaps
    with api.Watch(after_revision=gap.after_revision) as stream:
        events = events_of(stream.until(lambda response: response.synced))
    assert {e.operation.id for e in events if e.revision <= gap.through_revision} == {"missed"}
    assert not webhook.disabled

    assert api.Redeliver(webhook_id=id, delivery_id=failed.id).queued == 1
    assert receiver.wait_for(4)[-1].id == failed.id
    with pytest.raises(NotFound):
        api.Redeliver(webhook_id=id, delivery_id=f"{failed.id}0")


@pytest.mark.slow
def test_a_receiver_that_hangs_delays_no_other_and_times_out(api, receiver):
    with Receiver() as stuck:
        stuck.answer = stuck.hang
        id = api.CreateWebhook(url=stuck.url, types=["operation.state_changed"]).webhook.id
        api.BatchCreate(specs=[{}] * 40)
        stuck.wait_for(16)
        api.CreateWebhook(url=receiver.url)
        end(api, "a")
        receiver.wait_for(1)
        assert len(stuck.requests) < 40

        def errors():
            return {one.last_error for one in api.ListDeliveries(webhook_id=id).deliveries}

        eventually(lambda: "no answer within 2 s" in errors())
        api.DeleteWebhook(id=id)


@pytest.mark.slow
def test_deliveries_outlive_kill_9_and_their_events(start_server, db, receiver):
    flags = (*FLAGS, "--keep-events", "0.05s", "--keep-operations", "0.05s")
    first, receiver.answer = start_server(*flags, db=db), receiver.hang
    with Api(first.address) as api:
        made = api.CreateWebhook(url=receiver.url)
        for number in range(20):
            end(api, f"op{number}")
        under_way = {request.id for request in receiver.wait_for(16)}
        eventually(lambda: not api.list())
    first.kill()
    receiver.requests.clear()
    receiver.released.set()

    replicas = [start_server(*flags, db=db) for _ in range(2 if db.startswith("postgres") else 1)]
    requests = receiver.wait_for(20)
    assert {r.verify(made.secret)["data"]["operation"]["id"] for r in requests} == {
        f"op{number}" for number in range(20)
    }
    assert under_way < {request.id for request in requests}
    assert receiver.url not in first.log + replicas[0].log


@pytest.mark.slow
def test_a_replica_heeds_webhooks_that_another_adds_and_removes(start_server, postgres, receiver):
    db = postgres.create_database()
    with (
        Api(start_server(*FLAGS, db=db).address) as near,
        Api(start_server(*FLAGS, db=db).address) as far,
    ):
        for id in ("a", "b"):
            end(far, f"before-{id}")
            webhook = near.CreateWebhook(url=f"{receiver.url}/{id}").webhook
            end(far, id)
            latest(near, webhook.id, lambda one: one.state == pb.DELIVERY_STATE_DELIVERED)
            near.DeleteWebhook(id=webhook.id)
    assert [(r.path, r.json["data"]["operation"]["id"]) for r in receiver.requests] == [
        ("/a", "a"),
        ("/b", "b"),
    ]


@pytest.mark.slow
def test_a_purge_erases_deliveries_even_of_work_that_has_expired(start_server, db, receiver):
    server = start_server(*FLAGS, "--keep-events", "0.05s", "--keep-operations", "1s", db=db)
    with Api(server.address) as api:
        id = api.CreateWebhook(url=receiver.url, types=["operation.state_changed"]).webhook.id
        for name, account in (("expired", "a"), ("bystander", "b"), ("fresh", "a")):
            api.create(name, account=account)
            api.report(name, w.SUCCEED)
            if name == "bystander":
                eventually(lambda: not api.list())
        receiver.wait_for(6)
        api.Purge(filter={"account": "a"})
        left = api.ListDeliveries(webhook_id=id).deliveries
    assert [delivery.operation_id for delivery in left] == ["bystander"] * 2
