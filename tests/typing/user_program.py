"""A user's program that calls every public method. `make lint` checks it with pyright and mypy.

It is never run. A test in tests/client fails if it leaves out a method.
"""

import logging
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, assert_type

from pydantic import BaseModel

import runwatch
from runwatch import Approval, Balance, Event, Group, Operation, Outcome
from runwatch.testing import TemporaryServer
from runwatch.v1.update_pb2 import Update


class Order(BaseModel):
    count: int


@dataclass
class Receipt:
    paid: bool


def read(operation: Operation) -> None:
    assert_type(operation.to_dict(), dict[str, Any])
    assert_type(operation.state, runwatch.State)
    assert_type(operation.kind, runwatch.Kind)
    assert_type(operation.cost_usd + operation.late_spend_usd, Decimal)
    assert_type(operation.failure, runwatch.Failure | None)
    assert_type(operation.attempts, tuple[runwatch.Attempt, ...])
    assert_type(operation.parent_id + operation.root_id, str)
    if operation.tree:
        assert_type(operation.tree, runwatch.Tree)
        assert_type(operation.tree.cost_usd, Decimal)
    if operation.generation:
        assert_type(operation.generation, runwatch.Generation)
        assert_type(operation.generation.settlement, runwatch.Settlement)


def in_a_tree(rw: runwatch.Client, run: runwatch.Claim, top: Operation) -> None:
    for parent in (run, top, "a", runwatch.current(), None):
        assert_type(rw.create_run("a", parent=parent), Operation)
    rw.create_batch([runwatch.Spec.generation(parent=run, parent_id="gen_1")])
    rw.track("a", parent=run)
    rw.worker("a", root=top)
    assert_type(list(rw.as_completed(parent=run)), list[Operation])
    assert_type(list(rw.list(roots_only=True)), list[Operation])
    assert_type(rw.wait(top.id, tree=True).tree, runwatch.Tree | None)
    assert_type(rw.usage(by="root_name", root=top), runwatch.Usage)


def in_a_test() -> None:
    with TemporaryServer() as server:
        server.advance(timedelta(hours=1))
        assert_type(server.address, str)
        assert_type(server.client(), runwatch.Client)
        assert_type(server.async_client(), runwatch.AsyncClient)


def submit() -> None:
    with runwatch.Client("host:1", token_file=Path("token")) as rw:
        assert_type(rw.with_options(workspace="w"), runwatch.Client)
        assert_type(rw.create_run("a", input={"n": 1}, approval_key="k"), Operation)
        assert_type(rw.create_job("a", policy=runwatch.Policy(budget_usd="2")), Operation)
        assert_type(rw.create_generation("a", points_per_image=Decimal(2)), Operation)
        specs = [runwatch.Spec.run(), runwatch.Spec.job("a"), runwatch.Spec.generation()]
        assert_type(rw.create_batch(specs), list[str])
        assert_type(rw.get("a"), Operation)
        assert_type(rw.wait("a", timeout=timedelta(hours=1)), Operation)
        assert_type(rw.result("a", timeout=0.5), Any)
        assert_type(rw.result("a", type=Order), Order)
        assert_type(rw.result("a", type=list[Receipt], timeout=1), list[Receipt])
        rw.result("a", type=Order | None)
        assert_type(rw.group("g", wait=None), Group)
        assert_type(list(rw.list(states=["failed"], limit=1)), list[Operation])
        assert_type(list(rw.as_completed(["a"])), list[Operation])
        assert_type(list(rw.events("a")), list[Event])
        assert_type(list(rw.workers(limit=1)), list[runwatch.ListedWorker])
        assert_type(list(rw.watch(after="log:1")), list[Event])
        assert_type([image.url for image in rw.images("a") if not image.failure], list[str])
        assert_type(list(rw.output("a", tail=10, follow=True)), list[runwatch.Chunk])
        assert_type(rw.metrics("a")["loss"].points[-1].value, float)
        assert_type(rw.compare(group="g", by="min:loss")[0].metrics["loss"].min, float)
        assert_type(rw.cancel("a", reason="why"), Operation)
        assert_type(rw.cancel_group("g"), Group)
        assert_type(rw.approve("a", key="k"), Operation)
        assert_type(rw.reject("a", key="k"), Operation)
        assert_type(rw.grant(5), Balance)
        assert_type(rw.balance(), Balance)
        assert_type(rw.debit(5, account="a"), Balance)
        assert_type(rw.refund("a", "2.5", reason="blurry"), Operation)
        assert_type(rw.adjust("a", "-4.03"), Operation)
        assert_type(list(rw.balances()), list[Balance])
        assert_type(list(rw.statement(account="a")), list[runwatch.Entry])
        assert_type(rw.set_account("*", max_parallel=2).max_parallel, int | None)
        assert_type(list(rw.accounts(["a", "*"])), list[runwatch.Account])
        assert_type(rw.set_price("flux", points_per_image="2.5"), runwatch.Price)
        assert_type(list(rw.prices()), list[runwatch.Price])
        assert_type(rw.usage(by=["day"]).rows[0].keys["day"], str)
        assert_type(rw.set_group("g", max_parallel=8, paused=True, clear="size"), Group)
        assert_type(rw.rerun("a", from_checkpoint=True), Operation)
        assert_type(rw.purge(account="a"), runwatch.PurgeResult)
        assert_type(rw.create_webhook("url", states="failed").secret, str)
        assert_type(list(rw.webhooks()), list[runwatch.Webhook])
        assert_type(list(rw.deliveries("w", state="failed")), list[runwatch.Delivery])
        assert_type(rw.redeliver("w"), int)
        assert_type(rw.rotate_webhook_secret("w", overlap=0).secret, str)
        rw.delete_webhook("w")
        assert_type(rw.ticket("a", streams="answer", ttl=60), str)
        assert_type(rw.receipt_keys(), dict[str, Any])
        rw.close()


def report(to: runwatch.Reporter | runwatch.Claim) -> None:
    assert_type(to.report(Update()), Outcome)
    assert_type(to.start(), Outcome)
    assert_type(to.artifact("log", Path("log.txt"), size_bytes=1), Outcome)
    assert_type(to.spend("0.40", key="draft"), Outcome)
    assert_type(to.add_spend(Decimal("0.00001876875")), Outcome)
    to.log("a line", stream="stderr")
    to.write(b"token", stream="answer")
    to.metrics({"train/loss": 0.31}, step=10, rate=1)
    logging.getLogger().addHandler(runwatch.LogHandler(to, level="INFO"))
    to.flush()
    assert_type(to.save_checkpoint({"step": 1}), Outcome)
    assert_type(to.requeue("no_capacity", after=60), Outcome)
    assert_type(to.succeed(1), Outcome)
    assert_type(to.fail("oom", retryable=True), Outcome)
    assert_type(to.cancelled(), Outcome)
    assert_type(to.request_approval("k", "Pay?", optional=True), Outcome)
    assert_type(to.launch(), Outcome)
    assert_type(to.machine_up("gpu", cost_per_hour="3.60"), Outcome)
    assert_type(to.machine_down(), Outcome)
    assert_type(to.exit(0), Outcome)
    assert_type(to.image(0, "url"), Outcome)
    assert_type(to.failed_image(1, "nsfw"), Outcome)
    assert_type(to.renew_link(0, "url"), Outcome)


def under_exec() -> None:
    job = assert_type(runwatch.current(), runwatch.CurrentJob)
    assert_type(job.id, str)
    job.progress(1, 10, "epoch 1")
    job.metrics(step=1, loss=0.31)
    job.spend("1.40")
    job.add_spend(Decimal("0.02"), key="tokens")
    job.save_checkpoint({"before": job.checkpoint})
    job.artifact("model", "s3://models/1")
    job.result = {"input": job.input, "attempt": assert_type(job.attempt, int)}


def work(rw: runwatch.Client) -> None:
    @rw.worker("pay", concurrency=2, retry_on=(ConnectionError, TimeoutError))
    def pay(run: runwatch.Claim) -> str:
        run.progress(0.5, None)
        run.raise_if_stopped()
        assert_type(run.stop_reason, runwatch.StopReason | None)
        assert_type(run.wait_until_stopped(1), bool)
        assert_type(run.require_approval("k", "Pay?", ask_again=True), Approval)
        return run.id

    @rw.worker("order", input=Order)
    def order(run: runwatch.Claim[Order]) -> Receipt:
        return Receipt(assert_type(run.input, Order).count > 0)

    @rw.worker("order", input=list[Order])
    def loosely_typed(run: runwatch.Claim) -> None:
        assert_type(run.input, Any)

    def mistyped(run: runwatch.Claim[Receipt]) -> None: ...

    # Strict mypy fails on an `ignore` that is not needed, so this checks that the line is refused.
    rw.worker("order", input=Order)(mistyped)  # type: ignore[arg-type]
    rw.worker("order", input=Order)(lambda run: assert_type(run.input, Order))

    @rw.track("double")
    def double(number: int) -> int:
        return 2 * number

    assert_type(pay, runwatch.Worker)
    assert_type(double(1), int)
    pay.serve()
    pay.stop()
    with rw.track("resize") as tracked:
        tracked.result = assert_type(tracked, runwatch.Claim).attempt
    if claim := rw.claim(kinds="job"):
        with rw.attach(claim.detach()) as attached:
            assert_type(attached.operation, Operation)
    assert_type(rw.reporter("a").progress(1, 2), Outcome)


async def submit_async() -> None:
    async with runwatch.AsyncClient("host:1", token_file=Path("token")) as rw:
        assert_type(rw.with_options(workspace="w"), runwatch.AsyncClient)
        assert_type(await rw.create_run("a", input={"n": 1}, approval_key="k"), Operation)
        assert_type(await rw.create_job("a", policy=runwatch.Policy(budget_usd="2")), Operation)
        assert_type(await rw.create_generation("a", points_per_image=Decimal(2)), Operation)
        specs = [runwatch.Spec.run(), runwatch.Spec.job("a"), runwatch.Spec.generation()]
        assert_type(await rw.create_batch(specs), list[str])
        assert_type(await rw.get("a"), Operation)
        assert_type(await rw.wait("a", timeout=timedelta(hours=1)), Operation)
        assert_type(await rw.result("a", timeout=0.5), Any)
        assert_type(await rw.result("a", type=Receipt), Receipt)
        assert_type(await rw.result("a", type=dict[str, Order]), dict[str, Order])
        assert_type(await rw.group("g", wait=None), Group)
        assert_type([one async for one in rw.list(states=["failed"], limit=1)], list[Operation])
        assert_type([one async for one in rw.as_completed(["a"])], list[Operation])
        assert_type([event async for event in rw.events("a")], list[Event])
        assert_type([one async for one in rw.workers()], list[runwatch.ListedWorker])
        assert_type([event async for event in rw.watch(after="log:1")], list[Event])
        assert_type([image.url async for image in rw.images("a") if not image.failure], list[str])
        assert_type([one async for one in rw.output("a", after=3)], list[runwatch.Chunk])
        assert_type(await rw.metrics("a", max_points=None), dict[str, runwatch.Series])
        assert_type(await rw.compare(parent="a", descending=True), list[runwatch.Comparison])
        assert_type(await rw.cancel("a", reason="why"), Operation)
        assert_type(await rw.cancel_group("g"), Group)
        assert_type(await rw.approve("a", key="k"), Operation)
        assert_type(await rw.reject("a", key="k"), Operation)
        assert_type(await rw.grant(5), Balance)
        assert_type(await rw.balance(), Balance)
        assert_type(await rw.ticket(account="a", with_results=True), str)
        assert_type(await rw.receipt_keys(), dict[str, Any])
        await rw.close()


async def report_async(to: runwatch.AsyncReporter | runwatch.AsyncClaim) -> None:
    assert_type(await to.report(Update()), Outcome)
    assert_type(await to.start(), Outcome)
    assert_type(await to.artifact("log", Path("log.txt"), size_bytes=1), Outcome)
    assert_type(await to.spend("0.40", key="draft"), Outcome)
    assert_type(await to.add_spend(Decimal("0.00001876875")), Outcome)
    to.log("a line", stream="stderr")
    to.write(b"token", stream="answer")
    to.metrics({"train/loss": 0.31}, step=10, rate=1)
    logging.getLogger().addHandler(runwatch.LogHandler(to, level="INFO"))
    await to.flush()
    assert_type(await to.save_checkpoint({"step": 1}), Outcome)
    assert_type(await to.requeue("no_capacity", after=60), Outcome)
    assert_type(await to.succeed(1), Outcome)
    assert_type(await to.fail("oom", retryable=True), Outcome)
    assert_type(await to.cancelled(), Outcome)
    assert_type(await to.request_approval("k", "Pay?", optional=True), Outcome)
    assert_type(await to.launch(), Outcome)
    assert_type(await to.machine_up("gpu", cost_per_hour="3.60"), Outcome)
    assert_type(await to.machine_down(), Outcome)
    assert_type(await to.exit(0), Outcome)
    assert_type(await to.image(0, "url"), Outcome)
    assert_type(await to.failed_image(1, "nsfw"), Outcome)
    assert_type(await to.renew_link(0, "url"), Outcome)


async def work_async(rw: runwatch.AsyncClient) -> None:
    @rw.worker("pay", concurrency=2, retry_on=(ConnectionError, TimeoutError))
    async def pay(run: runwatch.AsyncClaim) -> str:
        run.progress(0.5, None)
        run.raise_if_stopped()
        assert_type(run.stop_reason, runwatch.StopReason | None)
        assert_type(await run.wait_until_stopped(1), bool)
        assert_type(await run.require_approval("k", "Pay?", ask_again=True), Approval)
        assert_type(await rw.create_job("a", parent=run), Operation)
        return run.id

    @rw.worker("order", input=list[Order])
    async def order(run: runwatch.AsyncClaim[list[Order]]) -> Receipt:
        return Receipt(assert_type(run.input[0], Order).count > 0)

    @rw.track("double")
    async def double(number: int) -> int:
        return 2 * number

    assert_type(pay, runwatch.AsyncWorker)
    assert_type(await double(1), int)
    await pay.serve()
    pay.stop()
    async with rw.track("resize") as tracked:
        tracked.result = assert_type(tracked, runwatch.AsyncClaim).attempt
    if claim := await rw.claim(kinds="job"):
        async with await rw.attach(claim.detach()) as attached:
            assert_type(attached.operation, Operation)
    assert_type(await rw.reporter("a").progress(1, 2), Outcome)
