"""The page's arithmetic, against Python's decimals and the server's own figures."""

import random
from datetime import UTC, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext

import pytest

from tests.support.web import Web

pytestmark = pytest.mark.slow

_FORMAT = """async (texts) => {
  const { amount, dollars } = await import("./lib/money.js");
  return texts.map((text) => [2, 6].map((places) => dollars(amount(text), places)));
}"""
_COST = """async ([operation, now]) => {
  const { dollars } = await import("./lib/money.js");
  const { costOf } = await import("./lib/operation.js");
  return dollars(costOf(operation, now), 6);
}"""
_RUNNING = """async ([operation, now]) =>
  (await import("./lib/operation.js")).runningTimeOf(operation, now)"""


def test_amounts_are_rounded_half_up_and_a_running_cost_is_exact(rw, visitor, page, site):
    dice = random.Random(1)
    texts = ["0.005", "1.005", "-0.015", "-0.004999", "999999999.9999995", "7"]
    texts += [f"{dice.randrange(10**9)}.{dice.randrange(10**18):018}" for _ in range(200)]

    def dollars(value, places):
        with localcontext(prec=40, rounding=ROUND_HALF_UP):
            return "\N{MINUS SIGN}" * (value < 0) + f"${abs(value):,.{places}f}"

    visitor.open()
    expected = [[dollars(Decimal(text), places) for places in (2, 6)] for text in texts]
    assert page.evaluate(_FORMAT, texts) == expected

    began = datetime.now(UTC).replace(microsecond=7) - timedelta(hours=3)
    job = rw.reporter(rw.create_job("train", id="a").id)
    job.machine_up("one", cost_per_hour="0.333333333", at=began)
    job.machine_up("two", cost_per_hour="123456789.123456789", at=began + timedelta(hours=1))
    job.spend("0.1", key="llm")
    with Web(site.url, visitor.workspace, site.token) as web:
        running = web.call("Get", id="a")["operation"] | {"costUsd": "0"}
    later = began.replace(microsecond=0) + timedelta(hours=2)
    job.machine_down(at=later)
    exact = dollars(rw.get("a").cost_usd, 6)
    assert page.evaluate(_COST, [running, later.timestamp() * 1000]) == exact
    running["job"]["machines"][-1]["clockStep"] = "-3600s"
    assert page.evaluate(_COST, [running, (later.timestamp() - 3600) * 1000]) == exact

    running |= {"timeRunning": "2s", "stateChangedAt": "1970-01-01T00:00:00Z"}
    running["attempts"][-1]["clockStep"] = "3600s"
    assert page.evaluate(_RUNNING, [running, 3_605_000]) == 7000
