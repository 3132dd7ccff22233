"""A fault in one delivery, its receiver's or the server's own, stays with that delivery."""

import pytest

from runwatch.v1 import webhook_service_pb2 as pb
from runwatch_server.features.webhooks.tables import outbox, webhooks
from tests.support import broken_answers
from tests.support.altered import cannot_close_webhook_connections, faulty
from tests.support.api import Api
from tests.support.databases import change, execute
from tests.support.receivers import FLAGS, Receiver, certificate
from tests.support.servers import eventually
from tests.webhooks.test_failures import end, latest

FAULTS = "runwatch_background_faults_total"


def delivered(delivery):
    return delivery.state == pb.DELIVERY_STATE_DELIVERED


def test_a_damaged_tls_record_after_200_is_one_recorded_attempt(api, https_receiver):
    https_receiver.answer = lambda request: broken_answers.damaged_tls_in_body
    id = api.CreateWebhook(url=https_receiver.url).webhook.id
    end(api, "a")
    done = latest(api, id, delivered)
    assert (done.attempts, done.last_status, len(https_receiver.requests)) == (1, 200, 1)


@pytest.mark.slow
def test_every_broken_answer_is_recorded_and_the_next_attempt_is_whole(
    api, receiver, https_receiver
):
    ways, ids = {}, {}
    for one in (receiver, https_receiver):
        one.answer = lambda request: ways.pop(request.path, (204, {}))
        for way in broken_answers.ALL:
            path = f"/{one.server_port}/{way.__name__}"
            ways[path] = way
            ids[api.CreateWebhook(url=one.url + path).webhook.id] = way
    end(api, "a")
    for id, way in ids.items():
        attempts = latest(api, id, delivered).attempts
        if way is not broken_answers.reset_in_body:
            assert attempts == (1 if way in broken_answers.DELIVERING else 2), way
    end(api, "b")
    for id in ids:
        assert latest(api, id, lambda one: one.operation_id == "b" and delivered(one))


def test_a_malformed_answer_is_quoted_only_in_its_delivery(api, receiver):
    receiver.answer = lambda request: lambda connection: connection.sendall(b"ada\r\n\r\n")
    id = api.CreateWebhook(url=receiver.url).webhook.id
    end(api, "a")
    assert "ada" in latest(api, id, lambda one: one.attempts).last_error
    assert api.ListWebhooks().webhooks[0].last_error == "no valid HTTP answer"


def test_an_endless_answer_is_cut_off_by_its_size_and_not_read_until_the_timeout(api, receiver):
    receiver.answer = lambda request: broken_answers.endless_1xx
    id = api.CreateWebhook(url=receiver.url).webhook.id
    end(api, "a")
    assert "the answer is over 32 KiB" in latest(api, id, lambda one: one.attempts).last_error


def test_an_odd_retry_after_is_ignored_or_capped(api, receiver):
    odd = ["²", "-5", "1e9", "9" * 30, "9" * 5000, "Thu, 01 Jan 99999 00:00:00 GMT"]
    odd += ["Mon, 01 Jan 0001 00:00:00 -0000", "1 Jan 2030 00:00:00 +" + "9" * 30, "1 Jan , 1:1"]
    receiver.answer = lambda request: (503, {"retry-after": odd[int(request.path[1:])]})
    ids = [api.CreateWebhook(url=f"{receiver.url}/{n}").webhook.id for n in range(len(odd))]
    end(api, "a")
    for id in ids:
        waiting = latest(api, id, lambda one: one.attempts)
        assert waiting.last_status == 503
        assert waiting.next_attempt_at.seconds - waiting.created_at.seconds < 600


@pytest.mark.slow
def test_a_broken_ssl_cert_file_fails_only_https_and_only_until_it_is_mended(
    start_server, tmp_path, trusted, receiver, https_receiver
):
    roots = tmp_path / "roots.pem"
    server = start_server(*FLAGS, SSL_CERT_FILE=str(roots))
    with Api(server.address) as api:
        plain, secure = (
            api.CreateWebhook(url=r.url).webhook.id for r in (receiver, https_receiver)
        )
        end(api, "a")
        assert latest(api, plain, delivered).attempts == 1
        assert "its log has the cause" in latest(api, secure, lambda one: one.attempts).last_error
        assert "SSL_CERT_FILE" in server.log
        assert server.metric(FAULTS, task="webhook_delivery")
        roots.write_bytes(trusted[0].read_bytes())
        latest(api, secure, delivered)


def test_a_certificate_that_is_not_trusted_gets_no_request(api, tmp_path):
    with Receiver(certificate(tmp_path / "stranger.pem")) as stranger:
        id = api.CreateWebhook(url=stranger.url).webhook.id
        end(api, "a")
        assert "CERTIFICATE_VERIFY_FAILED" in latest(api, id, lambda one: one.attempts).last_error
        api.DeleteWebhook(id=id)
    assert not stranger.requests


@pytest.mark.slow
def test_a_damaged_row_holds_up_no_other_delivery_or_webhook(start_server, db, receiver):
    server = start_server(*FLAGS, db=db)
    with Api(server.address, "a") as api, Api(server.address, "b") as other:
        id = api.CreateWebhook(url=receiver.url).webhook.id
        end(api, "damaged")
        first = latest(api, id, delivered)
        change(db, outbox.update().values(data=b"\xff"))
        api.Redeliver(webhook_id=id, delivery_id=first.id)
        assert "its log has the cause" in latest(api, id, lambda one: one.last_error).last_error
        assert server.metric(FAULTS, task="webhook_delivery")
        end(api, "whole")
        latest(api, id, delivered)

        whole = execute(db, "SELECT data FROM webhooks")
        change(db, webhooks.update().values(data=b"\xff", due_at=0))
        eventually(lambda: server.metric(FAULTS, task="webhook_sender") >= 2)
        healthy = other.CreateWebhook(url=receiver.url).webhook.id
        end(other, "a")
        latest(other, healthy, delivered)

        change(db, webhooks.update().where(webhooks.c.id == id).values(data=whole))
        end(api, "mended")
        latest(api, id, lambda one: one.operation_id == "mended" and delivered(one))
    assert receiver.url not in server.log


@pytest.mark.slow
def test_a_connection_that_cannot_be_closed_is_logged_and_counted(start_server, receiver):
    command = faulty(cannot_close_webhook_connections, webhook_linger_seconds=0)
    server = start_server(*FLAGS, command=command)
    with Api(server.address) as api:
        id = api.CreateWebhook(url=receiver.url).webhook.id
        end(api, "a")
        eventually(lambda: server.metric(FAULTS, task="webhook_connection"))
        end(api, "b")
        latest(api, id, lambda one: one.operation_id == "b" and delivered(one))
    assert len(receiver.requests) == 2
