"""Creating, reading, steering and crediting, on both clients."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import jwt
import pytest

import runwatch
from runwatch import Policy, Spec
from runwatch._calls import pages
from tests.client.counts import await_watchers


def ids(operations):
    return [operation.id for operation in operations]


def test_a_job_is_created_as_described(rw, workspace):
    policy = Policy(
        max_attempts=3,
        retry_delay=0.5,
        max_runtime=timedelta(hours=1),
        capacity_wait=60,
        budget_usd="20",
        cancel_grace=5,
        timeout=7200,
    )
    job = rw.create_job(
        "train", input={"lr": 0.1}, group="g", tags={"by": "finance"}, policy=policy
    )
    assert (job.kind, job.name, job.state, job.done) == ("job", "train", "queued", False)
    assert (job.group_id, job.tags, job.scope.workspace) == ("g", {"by": "finance"}, workspace)
    assert (job.policy.max_attempts, job.policy.budget_usd) == (3, Decimal(20))
    lengths = ["retry_delay", "max_runtime", "capacity_wait", "cancel_grace", "timeout"]
    assert [getattr(job.policy, n).total_seconds() for n in lengths] == [0.5, 3600, 60, 5, 7200]
    assert abs(job.created_at - datetime.now(UTC)) < timedelta(minutes=5)
    assert (job.ended_at, job.failure, job.progress, job.run, job.result) == (None,) * 5
    assert rw.get(job.id).input == {"lr": 0.1}
    assert rw.create_job(policy=job.policy).policy == job.policy


def test_a_generation_task_is_created_as_described(rw):
    spec = rw.create_generation(
        "flux",
        image_count=2,
        points_per_image=Decimal("1.5"),
        estimated_max_points=2,
        parameters={"seed": 7},
        mime_type="image/png",
        width=64,
        height=32,
        parent_id="parent",
        source_refs="ref",
    ).generation.spec
    assert (spec.image_count, spec.points_per_image, spec.estimated_max_points) == (2, 1.5, 2)
    assert repr(spec.parameters) == "{'seed': 7}"
    order = spec.output_contract
    assert (order.mime_type, order.width, order.height) == ("image/png", 64, 32)
    assert (spec.lineage.parent_id, spec.lineage.source_refs) == ("parent", ("ref",))
    assert rw.create_generation(isolate=True).generation.spec.isolate


def test_an_id_names_one_piece_of_work(rw):
    assert rw.create_run("a", id="x") == rw.create_run("a", id="x")
    with pytest.raises(runwatch.IdTaken):
        rw.create_run("b", id="x")
    with pytest.raises(runwatch.NotFound, match="missing"):
        rw.get("missing")


def test_a_batch_is_created_whole_or_not_at_all(rw):
    made = rw.create_batch(make(id=make.__name__) for make in (Spec.run, Spec.job, Spec.generation))
    assert made == [rw.get(id).kind for id in made] == ["run", "job", "generation"]
    with pytest.raises(runwatch.IdTaken):
        rw.create_batch([Spec.run(id="new"), Spec.run(id="job")])
    assert len(ids(rw.list())) == 3
    assert rw.create_batch([]) == []


@pytest.mark.slow
def test_a_large_batch_goes_in_steps_and_says_how_far_it_came(rw):
    wanted = [f"small-{n}" for n in range(1001)]
    assert rw.create_batch(Spec.run(id=id) for id in wanted) == wanted
    large = [Spec.run(input="x" * 900_000, group="large") for _ in range(6)]
    with pytest.raises(runwatch.IdTaken) as refusal:
        rw.create_batch([*large, Spec.job(id=wanted[0])])
    assert refusal.value.metadata["created"] == str(rw.group("large").total) == "4"


@pytest.mark.parametrize("limit", [None, 0, 1, 2, 3, 9])
def test_a_list_is_paged_up_to_its_limit(rw, monkeypatch, limit):
    monkeypatch.setattr(pages, "_PAGE_SIZE", 2)
    made = rw.create_batch([Spec.run()] * 5)
    assert ids(rw.list(limit=limit)) == made[::-1][:limit]


def test_each_filter_of_a_list(rw):
    rw.create_run("mail", id="a", group="g", tags={"k": "v"})
    rw.create_job("train", id="b")
    rw.reporter("b").fail("broken")
    an_hour_ago = datetime.now() - timedelta(hours=1)
    for filter, expected in [
        ({"ids": "a"}, "a"),
        ({"ids": iter("ab")}, "ba"),
        ({"ids": []}, ""),
        ({"kinds": " Job"}, "b"),
        ({"names": {"mail"}}, "a"),
        ({"group": "g"}, "a"),
        ({"tags": {"k": "v"}}, "a"),
        ({"done": False}, "a"),
        ({"states": ["failed", "timed_out"], "ended_after": an_hour_ago}, "b"),
        ({"states": ["STATE_QUEUED", "Timed out", "canceled"]}, "a"),
        ({"ended_before": an_hour_ago}, ""),
        ({"environment": "staging"}, ""),
    ]:
        assert ids(rw.list(**filter)) == list(expected), filter


def test_an_account_selects_for_lists_watches_and_waits(rw):
    rw.cancel(rw.create_run(id="a", account="ada").id)
    rw.create_run(id="b", account="bob")
    assert ids(rw.list(account="ada")) == ids(rw.as_completed(account="ada")) == ["a"]
    assert [event.operation.id for event in rw.watch(account="bob", timeout=0)] == ["b"]


def test_with_options_changes_the_scope_of_the_copy_only(rw):
    staging = rw.with_options(environment="staging")
    staging.create_run(id="a")
    staging.reporter("a").succeed(1)
    assert staging.result("a") == 1
    assert ids(rw.list()) == []
    assert [found.scope.environment for found in rw.list(environment="*")] == ["staging"]


def test_events_are_an_operations_history(rw, monkeypatch):
    monkeypatch.setattr(pages, "_PAGE_SIZE", 2)
    run = rw.create_run()
    for step in range(1, 5):
        rw.reporter(run.id).progress(step)
    history = list(rw.events(run.id))
    assert [event.cause for event in history] == ["create"] + ["report"] * 4
    assert (history[0].previous_state, history[1].previous_state) == (None, "queued")
    assert list(rw.events(run.id, newest_first=True)) == history[::-1]


def test_cancel(rw):
    job = rw.cancel(rw.create_job().id, reason="wrong data", on_behalf_of="finance")
    assert (job.state, job.cancel_detail.on_behalf_of) == ("cancelled", "finance")
    assert rw.cancel(job.id, reason="again").cancel_detail.reason == "wrong data"


def test_a_group_is_counted_awaited_and_cancelled(rw, server, meanwhile):
    first, _ = rw.create_batch([Spec.run(group="g")] * 2)
    rw.reporter(first).spend("0.25")
    rw.reporter(first).succeed()
    group = rw.group("g")
    assert (group.done, group.total, group.cost_usd) == (False, 2, Decimal("0.25"))
    await_watchers(server, 0)
    waiting = meanwhile(rw.group, "g", wait=None)
    await_watchers(server, 1)
    cancelled = rw.cancel_group("g", reason="enough", on_behalf_of="finance")
    assert cancelled.counts == {"succeeded": 1, "cancelled": 1}
    assert waiting.result(30) == cancelled


def test_approve_and_reject(rw):
    asking = {"approval_key": "wire", "approval_prompt": "Pay?", "approval_timeout": 600}
    run = rw.approve(rw.create_run(**asking).id, key="wire", comment="fine", on_behalf_of="finance")
    (approval,) = run.run.approvals
    assert (run.state, approval.prompt, approval.decision) == ("queued", "Pay?", "approved")
    assert (approval.comment, approval.on_behalf_of) == ("fine", "finance")
    assert approval.expires_at - approval.requested_at == timedelta(minutes=10)
    with pytest.raises(runwatch.WrongState):
        rw.reject(run.id, key="wire")
    assert rw.reject(rw.create_run(**asking).id, key="wire").failure.code == "approval_rejected"


def test_points_are_granted_once_for_each_payment(rw):
    assert not rw.balance().metered
    assert rw.grant("10", request_id="payment-1") == rw.grant("10", request_id="payment-1")
    assert rw.grant(5).granted_points == 15
    rw.create_generation(image_count=4, points_per_image="2.5")
    assert rw.balance().remaining_points == Decimal(5)
    with pytest.raises(runwatch.InsufficientCredits):
        rw.create_generation(points_per_image=6)


def test_receipt_keys_verify_a_receipt(rw):
    task = rw.create_generation()
    rw.reporter(task.id).image(0)
    (image,) = rw.images(task.id)
    keys = jwt.PyJWKSet.from_dict(rw.receipt_keys())
    key = keys[jwt.get_unverified_header(image.receipt)["kid"]]
    assert jwt.decode(image.receipt, key, ["EdDSA"], leeway=60)["task_id"] == task.id


def test_images_come_as_each_is_ready_or_fails(rw, server, meanwhile):
    task = rw.create_generation(image_count=3)
    images, reporter = rw.images(task.id), rw.reporter(task.id)
    await_watchers(server, 0)
    waiting = meanwhile(next, images)
    await_watchers(server, 1)
    reporter.image(2, "https://cdn.example/2.png")
    assert (waiting.result(30).index, waiting.result().failure) == (2, None)
    reporter.failed_image(0, "nsfw")
    assert next(images).failure.code == "nsfw"
    with pytest.raises(runwatch.NotDone, match="1 images pending"):
        list(rw.images(task.id, timeout=0))
    reporter.image(1)
    assert [image.index for image in images] == [1]
    assert sorted(image.index for image in rw.images(task.id, timeout=0)) == [0, 1, 2]


def test_a_closed_client_connects_again(rw):
    run = rw.create_run()
    rw.close()
    assert rw.get(run.id).revision == run.revision
