"""What is written to one replica is read, watched, resumed and claimed on another."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from itertools import accumulate

import pytest

from runwatch.shared.errors import AlreadyDone, ClaimLost, InsufficientCredits
from runwatch.v1 import operation_pb2 as pb
from tests.lifecycle.lives import outcome
from tests.replicas.faults import read_log, synced_watch, take
from tests.support.api import events_of
from tests.support.servers import eventually

pytestmark = pytest.mark.slow


def test_fresh_every_kind_of_read_sees_the_write_that_another_replica_just_answered(a, b):
    def watched(api, made):
        with api.Watch(after_revision=made.revision - 1) as stream:
            return events_of(stream.until(lambda response: response.synced))[0].operation.id

    def in_snapshot(api, made):
        with api.Watch(filter={"group_id": made.id}) as stream:
            return events_of(stream.until(lambda response: response.synced))[0].operation.id

    reads = [
        watched,
        in_snapshot,
        lambda api, made: api.get(made.id).id,
        lambda api, made: api.list()[0].id,
        lambda api, made: api.ListEvents(id=made.id).events[0].operation.id,
        lambda api, made: api.GetGroup(group_id=made.id).group.group_id,
        lambda api, made: api.Claim(filter={"ids": [made.id]}).operation.id,
    ]
    for number in range(10 * len(reads)):
        writer, reader = (a, b) if number % 2 else (b, a)
        made = writer.create(f"op{number}", group_id=f"op{number}")
        assert reads[number % len(reads)](reader, made) == made.id
        writer.Grant(points="1", request_id=made.id)
        assert reader.GetBalance().balance.granted_points == str(number + 1)


def test_gapless_and_resumable_a_watch_may_change_replica_after_every_response(a, b):
    cursor, log_id = (start := a.List()).revision, start.log_id
    seen = []
    with ThreadPoolExecutor(8) as pool, synced_watch(a) as steady:
        writes = pool.map(lambda api: api.create(), [a, b] * 150)
        while len(seen) < 300:
            a, b = b, a
            with a.Watch(after_revision=cursor, log_id=log_id) as stream:
                response = stream.until(lambda response: response.events)[-1]
            seen += [(event.revision, event.operation.id) for event in response.events]
            cursor = response.revision
        written = sorted((made.revision, made.id) for made in writes)
        assert seen == take(steady, 300) == written


def test_every_kind_of_wait_is_woken_by_another_replica(a, b, second_server):
    a.create("run", group_id="group")
    a.create("task", generation={"image_count": 1})
    eventually(lambda: second_server.metric("runwatch_watchers") == 0)
    with ThreadPoolExecutor() as pool:
        wait = {"wait_seconds": 120, "timeout": 125}
        got = pool.submit(b.get, "run", **wait)
        group = pool.submit(b.GetGroup, group_id="group", **wait)
        images = pool.submit(b.WaitImages, id="task", **wait)
        claim = pool.submit(b.Claim, filter={"names": ["late"]}, **wait)
        eventually(lambda: second_server.metric("runwatch_watchers") >= 4)
        a.report("run", {"succeed": {}})
        a.report("task", {"image": {"index": 0}})
        late = a.create(name="late")
        assert got.result(20).done
        assert group.result(20).group.done
        assert len(images.result(20).images) == 1
        assert claim.result(20).operation.id == late.id


def test_fenced_claims_on_two_replicas_take_each_operation_once(a, b):
    ids = a.BatchCreate(specs=[{}] * 100).ids

    def drain(api, other):
        taken = []
        while (claim := api.Claim()).claim_token:
            assert not other.Heartbeat(claim_tokens=[claim.claim_token]).lost_tokens
            other.report(claim.operation.id, {"succeed": {}}, claim_token=claim.claim_token)
            taken.append(claim.operation.id)
        return taken

    with ThreadPoolExecutor(8) as pool:
        taken = [id for some in pool.map(drain, [a, b] * 4, [b, a] * 4) for id in some]
    assert sorted(taken) == sorted(ids)


def test_once_a_request_sent_to_both_replicas_at_once_has_one_effect(a, b):
    with ThreadPoolExecutor(2) as pool:
        for id in map(str, range(20)):
            first, second = pool.map(lambda api, id=id: api.Create(request_id=id), (a, b))
            assert first.operation.id == second.operation.id
            list(pool.map(lambda api, id=id: api.Grant(points="1", request_id=f"p{id}"), (a, b)))
    assert len(a.list()) == 20
    assert b.GetBalance().balance.granted_points == "20"


def test_conserved_two_replicas_cannot_spend_the_same_points(a, b):
    a.Grant(points="10", request_id="payment")

    def order(api):
        try:
            return bool(api.create(generation={"image_count": 1, "points_per_image": "1"}))
        except InsufficientCredits:
            return False

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(order, [a, b] * 20)) == 10
    assert b.GetBalance().balance.remaining_points == "0"


def test_receipts_verify_with_the_same_keys_on_every_replica(a, b):
    assert '"kid"' in a.GetReceiptKeys().jwks
    assert a.GetReceiptKeys() == b.GetReceiptKeys()


def test_final_cancel_success_failure_and_a_timer_race_to_one_ending_and_one_settlement(a, b):
    count, chance = 60, random.Random(5)
    a.Grant(points=str(2 * count), request_id="payment")
    images = [{"image": {"index": index}} for index in range(2)]
    endings = [
        lambda api, id, token: api.report(id, *images, claim_token=token),
        lambda api, id, token: api.report(id, {"fail": {"code": "broke"}}, claim_token=token),
        lambda api, id, token: api.Cancel(id=id).operation,
    ]

    def attempt(delay, ending, *arguments):
        time.sleep(delay)
        try:
            return ending(*arguments)
        except (AlreadyDone, ClaimLost):
            return pb.Operation()

    answers = []
    with ThreadPoolExecutor(3) as pool:
        for number in range(count):
            # From a timer that always wins to one that never does.
            timeout = {"nanos": (number + 1) * 1_000_000} if number % 4 else {"seconds": 600}
            spec = {
                "generation": {"image_count": 2, "points_per_image": "1"},
                "policy": {"timeout": timeout, "cancel_grace": {"nanos": 1_000_000}},
            }
            made = a.Create(spec=spec, lease={})
            racers = [
                pool.submit(
                    attempt,
                    chance.uniform(0, 0.03),
                    ending,
                    chance.choice((a, b)),
                    made.operation.id,
                    made.claim_token,
                )
                for ending in endings
            ]
            answers += [racer.result() for racer in racers]

    eventually(lambda: not any(one.HasField("winding_down_until") for one in a.list()))
    done = [event for event in read_log(b) if event.operation.done]
    ended = [event.operation for event in done if event.previous_state != event.operation.state]
    final = {operation.id: operation for operation in a.list()}
    assert Counter(operation.id for operation in ended) == Counter(final.keys())
    assert all(outcome(final[one.operation.id]) == outcome(one.operation) for one in done)
    assert all(final[seen.id].state == seen.state for seen in answers if seen.done)
    states = Counter(operation.state for operation in ended)
    assert len(states) == 4, states
    charged = sum(Decimal(op.generation.settlement.net_charged_points) for op in ended)
    balance = b.GetBalance().balance
    assert charged == Decimal(balance.net_charged_points) == 2 * states[pb.STATE_SUCCEEDED]
    assert Decimal(balance.remaining_points) == 2 * count - charged


def test_output_appended_on_one_replica_reaches_a_follower_on_another(a, b):
    a.create("chatty")
    with b.ReadOutput(id="chatty", follow=True) as stream:
        assert next(stream).position == 0
        a.Append(id="chatty", chunks=[{"text": "hello"}])
        assert next(stream).chunks[0].text == "hello"
        a.Cancel(id="chatty")
        assert [response.done for response in stream] == [True]


def test_two_replicas_never_pass_a_groups_limit_and_wake_each_others_claims(a, b):
    a.SetGroup(group_id="g", limits={"max_parallel": 3})
    a.BatchCreate(specs=[{"group_id": "g"}] * 40)
    start = a.List().revision

    def work(api):
        for _ in range(5):
            claim = api.Claim(wait_seconds=50)
            (b if api is a else a).report(
                claim.operation.id, {"succeed": {}}, claim_token=claim.claim_token
            )

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, [a, b] * 4))
    with b.Watch(after_revision=start, until_done=True) as stream:
        steps = [-1 if event.operation.done else 1 for page in stream for event in page.events]
    assert (len(steps), max(accumulate(steps))) == (80, 3)


def test_a_task_pays_the_price_that_another_replica_has_just_set(a, b):
    for number, (setter, creator) in enumerate([(a, b), (b, a), (a, b), (a, a), (b, a)]):
        setter.SetPrice(name="flux", points_per_image=str(number))
        task = creator.create(name="flux", generation={})
        assert task.generation.settlement.charged_points == str(number)
