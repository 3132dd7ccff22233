"""Days of retries and of retention, on a clock that the test moves, and what the queries cost."""

import pytest

from runwatch.v1 import webhook_service_pb2 as pb
from runwatch_server.common.selection import Key, Scope
from runwatch_server.common.times import DAY, HOUR, SECOND, Now
from runwatch_server.features.webhooks import reads
from runwatch_server.features.webhooks.deliveries import Attempt, LeaseDeliveries
from runwatch_server.features.webhooks.rules import Schedule
from runwatch_server.features.webhooks.writes import CreateWebhook, forget_deliveries, redeliver
from runwatch_server.kernel.writes.maintenance import advance_clock
from tests.store.transactions import create_many, run, steps

SCOPE, SCHEDULE = Scope("w", "e"), Schedule(5 * SECOND)


def add_webhook(session, scope=SCOPE):
    webhook = pb.Webhook(types=["operation.state_changed"])
    return Key(*scope, run(session, CreateWebhook(scope, webhook, None)).webhook.id)


def attempt_all(session, key, error):
    batch = run(session, LeaseDeliveries(key.id, [], 1000, SCHEDULE))
    attempts = [Attempt(content.number, batch.lease, 500, error) for content in batch.taken]
    return run(session, LeaseDeliveries(key.id, attempts, 0, SCHEDULE))


def deliveries(session, key):
    found = reads.read_deliveries(session, key, 0, 0, 10, Now(0))[0]
    session.rollback()
    return found


def test_retries_back_off_from_five_seconds_to_over_a_day_and_then_end(session):
    key, delays = add_webhook(session), []
    create_many(session, SCOPE, [{}])
    batch = attempt_all(session, key, "HTTP 500")
    while (delivery := deliveries(session, key)[0]).state == pb.DELIVERY_STATE_PENDING:
        delays.append(delivery.next_attempt_at.ToMicroseconds() - batch.lease + SCHEDULE.lease)
        run(session, advance_clock(delays[-1] + SECOND))
        batch = attempt_all(session, key, "HTTP 500")
    assert delays == sorted(delays)
    assert 5 * SECOND <= delays[0] <= 5.5 * SECOND
    assert DAY < delays[-1] <= 33 * HOUR
    assert (delivery.state, delivery.attempts) == (pb.DELIVERY_STATE_FAILED, 11)


@pytest.mark.parametrize(
    ("errors", "days_between", "disabled"),
    [("xxxxx", 1, False), ("xxxxxx", 1, True), ("xxx xxx", 1, False), ("xx", 30, False)],
)
def test_five_days_of_nothing_but_failure_disable_a_webhook(
    session, errors, days_between, disabled
):
    key = add_webhook(session)
    for error in errors:
        run(session, advance_clock(days_between * DAY))
        create_many(session, SCOPE, [{}])
        batch = attempt_all(session, key, error.strip())
    assert batch.stored.webhook.disabled == disabled
    assert not disabled or {one.state for one in deliveries(session, key)} == {
        pb.DELIVERY_STATE_FAILED
    }
    # What happens while it is disabled is kept too, and can be sent again.
    create_many(session, SCOPE, [{"id": "later"}])
    attempt_all(session, key, "")
    assert deliveries(session, key)[0].operation_id == "later"
    assert not disabled or len(run(session, redeliver(key, None))) == 2


def test_deliveries_are_kept_for_30_days_and_until_they_have_been_sent(session):
    key = add_webhook(session)
    create_many(session, SCOPE, [{"id": "old"}])
    run(session, advance_clock(31 * DAY))
    assert not run(session, forget_deliveries())
    attempt_all(session, key, "HTTP 500")
    assert not run(session, forget_deliveries())
    create_many(session, SCOPE, [{"id": "new"}])
    run(session, advance_clock(29 * DAY))
    attempt_all(session, key, "")
    assert run(session, forget_deliveries())
    assert [delivery.operation_id for delivery in deliveries(session, key)] == ["new"]


@pytest.mark.slow
def test_no_query_passes_over_other_deliveries(session):
    history, busy, quiet = 3000, add_webhook(session), add_webhook(session, Scope("quiet", "e"))
    create_many(session, quiet.scope, [{}])
    create_many(session, SCOPE, [{}] * history)
    while attempt_all(session, busy, "HTTP 500").more:
        pass
    for work in (
        LeaseDeliveries(quiet.id, [], 16, SCHEDULE).run,
        LeaseDeliveries(busy.id, [Attempt(1, 0, 200, "")], 16, SCHEDULE).run,
        redeliver(busy, None).run,
        forget_deliveries().run,
        lambda tx: reads.read_deliveries(tx.session, busy, 0, 0, 10, Now(0)),
        lambda tx: reads.read_deliveries(tx.session, busy, pb.DELIVERY_STATE_FAILED, 0, 10, Now(0)),
    ):
        assert steps(session, work) < history
