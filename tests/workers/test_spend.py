"""Spend is exact, and a report's notice reaches its sender."""

import asyncio
from decimal import Decimal

import pytest

import runwatch
from tests.support.proxy import Proxy
from tests.workers.flavours import done, soon, within

TOKEN_PRICE = Decimal("0.00001876875")


async def test_a_successor_in_the_same_attempt_adds_to_the_spend(rw, boss):
    boss.create_run(id="op")
    first = await done(rw.claim())
    await done(first.add_spend(3))
    await done(first.requeue())
    async with within(await done(rw.claim())) as second:
        await done(second.add_spend("2"))
    assert (boss.get("op").attempt, boss.get("op").cost_usd) == (1, 5)


async def test_amounts_keep_eighteen_decimals_and_an_account(rw, boss):
    async with within(rw.track(id="op", account="auth0|123")) as run:
        await done(run.spend(TOKEN_PRICE, key="total"))
        for amount in (TOKEN_PRICE, Decimal("1E-18")):
            await done(run.add_spend(amount, key="added"))
        for bad in (0.1, "", "-1"):
            with pytest.raises(runwatch.InvalidField, match=r"usd"):
                await done(run.add_spend(bad))
    ended = boss.get("op")
    assert ended.spend_usd == {"total": TOKEN_PRICE, "added": Decimal("0.000018768750000001")}
    assert (ended.state, ended.account) == ("succeeded", "auth0|123")


async def test_an_addition_whose_answer_is_lost_counts_once(connect, server, boss):
    boss.create_run(id="op")
    with Proxy(server.port) as proxy:
        reporter = connect(proxy.address).reporter("op")
        await done(reporter.start())
        proxy.lose_answers_after(b"tokens")

        async def add():
            await done(await asyncio.to_thread(reporter.add_spend, 2, key="tokens"))

        adding = asyncio.create_task(add())
        await soon(lambda: boss.get("op").cost_usd)
        proxy.reset()
        await adding
    assert boss.get("op").cost_usd == 2


async def test_a_notice_reaches_the_sender(rw, boss):
    task = rw.reporter(boss.create_generation(image_count=2).id)
    assert "no URL was reported for image 0" in (await done(task.image(0))).notice
    assert "already had a report" in (await done(task.image(0))).notice
    assert (await done(task.image(1, "https://example.com/1.png"))).notice == ""
    assert "had ended as succeeded" in (await done(task.progress(1))).notice
