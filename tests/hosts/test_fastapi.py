"""The client in a FastAPI service, under uvicorn."""

import json
import signal
import sys
from decimal import Decimal
from typing import Any

import httpx
import pytest
from fastapi import FastAPI

import runwatch
from tests.client.piped import Piped
from tests.support.docs import ROOT
from tests.support.servers import clean_environment, eventually

EXAMPLE = ROOT / "docs/examples/fastapi_service.py"
UVICORN = "import uvicorn; uvicorn.main()"


@pytest.fixture
def rw(server, workspace):
    with runwatch.Client(server.address, workspace=workspace) as client:
        yield client


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "loop"), [(signal.SIGTERM, "uvloop"), (signal.SIGINT, "asyncio")]
)
def test_the_example_serves_and_then_drains_and_exits(server, workspace, rw, number, loop):
    assert len(EXAMPLE.read_text().splitlines()) < 60
    variables = clean_environment(RUNWATCH_ADDRESS=server.address, RUNWATCH_WORKSPACE=workspace)
    flags = ["--app-dir", EXAMPLE.parent, "--port", 0, "--loop", loop, "--no-access-log"]
    with Piped([sys.executable, "-c", UVICORN, "fastapi_service:app", *flags], variables) as host:
        url = next(line for line in host.stderr if "running on" in line).split()[4]
        with httpx.Client(base_url=url, trust_env=False, timeout=30) as web:
            made = web.post("/previews", json={"url": "https://example.com/a"})
            assert made.json() == {"image": "https://cdn.example/example.com.png"}
            run = rw.create_run("preview", input={"url": "https://example.com/", "seconds": 1.5})
            eventually(lambda: web.get(f"/runs/{run.id}").json()["progress"])
        host.send_signal(number)
        _, log = host.communicate()
    assert "Application shutdown complete" in log
    assert "Traceback" not in log
    # uvicorn raises the signal again once it has shut down, and takes a Ctrl-C as a clean exit.
    assert host.returncode == (0 if number == signal.SIGINT else -number)
    assert rw.get(run.id).state == "succeeded"


async def test_a_route_can_return_any_model_however_it_is_annotated(rw):
    policy = runwatch.Policy(timeout=90)
    with rw.track(id="r", group="g", tags={"a": "b"}, input={"n": 1}, policy=policy) as run:
        run.add_spend(Decimal("0.000001"))
        run.log("a line")
        run.metrics(loss=float("nan"))
    operation, usage = rw.get("r"), rw.usage(by="name")
    others = [rw.group("g"), rw.balance(), usage, usage.rows[0], *rw.events("r"), *rw.output("r")]
    others += [rw.metrics("r")["loss"], runwatch.Spec.run("a")]
    app = FastAPI()

    @app.get("/bare")
    async def bare():
        return [operation, *others]

    @app.get("/typed")
    async def typed() -> list[runwatch.Operation]:
        return [operation]

    @app.get("/loose")
    async def loose() -> dict[str, Any]:
        return {"run": operation}

    plain = operation.to_dict()
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app") as web:
        assert (await web.get("/bare")).json() == [plain, *(one.to_dict() for one in others)]
        assert (await web.get("/typed")).json() == [plain]
        assert (await web.get("/loose")).json() == {"run": plain}
        assert (await web.get("/openapi.json")).is_success
    assert json.loads(json.dumps(plain)) == plain
    shown = [plain[name] for name in ("state", "cost_usd", "tags", "input", "failure")]
    assert shown == ["succeeded", "0.000001", {"a": "b"}, {"n": 1}, None]
    assert (plain["policy"]["timeout"], plain["ended_at"][-1]) == (90, "Z")


def test_a_webhooks_dict_leaves_its_secret_out():
    webhook = runwatch.Webhook(runwatch.v1.webhook_service_pb2.Webhook(id="w"), "whsec_1")
    assert "whsec_1" not in json.dumps(webhook.to_dict())
