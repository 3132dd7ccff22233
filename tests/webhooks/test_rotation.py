"""A secret is replaced in place, as the spec's own library sees it."""

import time

import pytest
from standardwebhooks import WebhookVerificationError

from runwatch import InvalidField, LimitExceeded, NotFound, RequestIdReused, WrongState
from runwatch.v1.webhook_service_pb2 import DELIVERY_STATE_DELIVERED
from tests.webhooks.test_failures import end, latest


def accepted(request, *made):
    """Which of the secrets verify a request."""

    def verifies(secret):
        try:
            return bool(request.verify(secret))
        except WebhookVerificationError:
            return False

    return [verifies(one.secret) for one in made]


def sent(api, receiver, id):
    count = len(receiver.requests)
    end(api, id)
    return receiver.wait_for(count + 1)[-1]


def test_a_pending_delivery_keeps_its_id_and_both_secrets_sign_for_a_day(api, receiver):
    receiver.answer = lambda request: (
        204 if " " in request.headers["webhook-signature"] else 503,
        {},
    )
    old = api.CreateWebhook(url=receiver.url)
    first = sent(api, receiver, "a")
    new = api.RotateWebhookSecret(id=old.webhook.id)
    latest(api, old.webhook.id, lambda one: one.state == DELIVERY_STATE_DELIVERED)
    assert accepted(first, old, new) == [True, False]
    assert accepted(receiver.requests[-1], old, new) == [True, True]
    assert {request.id for request in receiver.requests} == {first.id}
    # The first failure may have been recorded before the rotation.
    for name in ("failing_since", "last_error"):
        new.webhook.ClearField(name)
    assert list(api.ListWebhooks().webhooks) == [new.webhook]
    assert new.webhook.previous_secret_expires_at.seconds - time.time() == pytest.approx(
        86_400, abs=60
    )


def test_the_old_secret_ends_with_the_overlap_and_another_rotation_may_follow(api, receiver):
    first = api.CreateWebhook(url=receiver.url)
    second = api.RotateWebhookSecret(id=first.webhook.id, overlap={"nanos": 1000})
    assert accepted(sent(api, receiver, "a"), first, second) == [False, True]
    third = api.RotateWebhookSecret(id=first.webhook.id)
    assert accepted(sent(api, receiver, "b"), first, second, third) == [False, True, True]


def test_a_secret_that_still_signs_is_ended_only_by_an_overlap_of_0(api, receiver):
    first = api.CreateWebhook(url=receiver.url)
    second = api.RotateWebhookSecret(id=first.webhook.id)
    with pytest.raises(WrongState, match=r"up to 24 h more.* overlap of 0"):
        api.RotateWebhookSecret(id=first.webhook.id)
    assert accepted(sent(api, receiver, "a"), first, second) == [True, True]
    third = api.RotateWebhookSecret(id=first.webhook.id, overlap={})
    assert accepted(sent(api, receiver, "b"), first, second, third) == [False, False, True]


def test_a_repeat_gives_the_same_secret_and_never_a_later_one(api, receiver):
    id = api.CreateWebhook(url=receiver.url, request_id="create").webhook.id
    rotated = api.RotateWebhookSecret(id=id, request_id="rotate")
    assert api.RotateWebhookSecret(id=id, request_id="rotate") == rotated
    with pytest.raises(RequestIdReused):
        api.RotateWebhookSecret(id=id, request_id="rotate", overlap={})
    api.RotateWebhookSecret(id=id, overlap={})
    with pytest.raises(WrongState, match="replaced since"):
        api.RotateWebhookSecret(id=id, request_id="rotate")
    with pytest.raises(WrongState, match="replaced since"):
        api.CreateWebhook(url=receiver.url, request_id="create")


def test_a_refused_rotation_changes_nothing(api, receiver):
    webhook = api.CreateWebhook(url=receiver.url).webhook
    for error, fields in (
        (InvalidField, {"id": ""}),
        (NotFound, {"id": "wh_other"}),
        (NotFound, {"id": webhook.id, "scope": {"workspace": "other"}}),
        (InvalidField, {"id": webhook.id, "overlap": {"seconds": -1}}),
        (LimitExceeded, {"id": webhook.id, "overlap": {"seconds": 31 * 86_400}}),
    ):
        with pytest.raises(error):
            api.RotateWebhookSecret(**fields)
    assert list(api.ListWebhooks().webhooks) == [webhook]
