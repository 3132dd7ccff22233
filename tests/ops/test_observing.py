"""Logs, metrics and traces."""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from runwatch import CallError
from tests.ops.manual import example
from tests.replicas.faults import health, synced_watch
from tests.support.api import Api
from tests.support.docs import ROOT
from tests.support.servers import RUNWATCH, eventually
from tests.support.shell import run_script


@pytest.mark.slow
def test_metrics_follow_the_work(server, workspace):
    def read():
        return {
            "created": server.metric("runwatch_calls_total", method="Create", reason="OK"),
            "missed": server.metric("runwatch_calls_total", method="Get", reason="NOT_FOUND"),
            "timed": server.metric("runwatch_call_seconds_count", method="Create"),
            "timers": server.metric("runwatch_timer_lateness_seconds_count"),
            "commits": server.metric("runwatch_commit_seconds_count"),
            "commands": server.metric("runwatch_batch_size_sum"),
        }

    before = read()
    with Api(server.address, workspace) as api, synced_watch(api):
        api.create("brief", policy={"timeout": {"nanos": 1_000_000}})
        api.BatchCreate(specs=[{"id": str(number)} for number in range(50)])
        with pytest.raises(CallError):
            api.get("absent")
        assert api.get("brief", wait_seconds=30).done
        assert server.metric("runwatch_watchers") >= 1
    grown = {name: value - before[name] for name, value in read().items()}
    assert grown["created"] == grown["missed"] == grown["timed"] == 1
    assert grown["timers"] >= 1
    assert grown["commits"] >= 3
    assert grown["commands"] >= 51
    assert server.metric("runwatch_feed_lag") == 0


def test_the_manual_lists_every_metric_and_no_caller_can_add_a_label(server, workspace):
    with Api(server.address, workspace) as api:
        api.create(workspace, name=workspace)
        with pytest.raises(Exception, match="UNIMPLEMENTED"):
            api.channel.unary_unary(f"/runwatch.v1.StatusService/{workspace}")(b"")
    samples = [sample for sample in server.samples() if sample.name.startswith("runwatch_")]
    assert workspace not in str(samples)
    assert {label for sample in samples for label in sample.labels} == {
        "method",
        "outcome",
        "reason",
        "le",
        "state",
        "task",
    }
    names = {re.sub("_(bucket|count|sum)$", "", sample.name) for sample in samples}
    page = (ROOT / "docs/deployment.md").read_text()
    assert names == set(re.findall(r"^\| `(runwatch_\w+)`", page, re.M))


@pytest.mark.slow
def test_the_log_is_one_json_object_a_line(start_server, connect):
    server = start_server(RUNWATCH_LOG_LEVEL="debug")
    with pytest.raises(CallError):
        connect(server).get("absent")
    assert server.stop() == 0
    lines = [line for line in server.log.splitlines() if not line.startswith("Runwatch is")]
    entries = {entry["event"]: entry for entry in map(json.loads, lines)}
    assert all({"level", "timestamp"} < entry.keys() for entry in entries.values())
    assert list(entries) == ["serving metrics", "serving", "refused", "stopping"]
    assert entries["serving"]["address"] == server.address
    assert entries["refused"].items() > {"method": "Get", "reason": "NOT_FOUND"}.items()


TRACED_CLIENT = """
import asyncio, contextlib, sys
from opentelemetry import trace
import runwatch

span = trace.get_tracer("test").start_as_current_span

with span("blocking"), runwatch.Client(sys.argv[1]) as rw:
    id = rw.create_run().id
    assert not rw.wait(id, timeout=0.2).done
    with contextlib.suppress(runwatch.NotFound):
        rw.get("absent")
    rw.cancel(id)
    assert [event.operation.done for event in rw.watch(ids=id, until_done=True)] == [True]

async def main():
    async with runwatch.AsyncClient(sys.argv[1]) as rw:
        id = (await rw.create_run()).id
        assert not (await rw.wait(id, timeout=0.2)).done
        with contextlib.suppress(runwatch.NotFound):
            await rw.get("absent")
        await rw.cancel(id)
        assert [event.operation.done async for event in rw.watch(ids=id, until_done=True)] == [True]

with span("asyncio"):
    asyncio.run(main())
"""
TO_THE_CONSOLE = {
    "OTEL_TRACES_EXPORTER": "console",
    "OTEL_METRICS_EXPORTER": "none",
    "OTEL_LOGS_EXPORTER": "none",
}


def spans(output):
    return [json.loads(text) for text in re.findall(r"^\{\n.*?^\}", output, re.M | re.S)]


@pytest.mark.slow
def test_opentelemetry_traces_calls_and_watches_and_breaks_neither_waits_nor_health(
    start_server, connect, tmp_path
):
    wrapper, *served = example("opentelemetry-instrument").splitlines()[-1].split()
    assert served == ["runwatch", "serve"]
    server = start_server(command=(Path(RUNWATCH).with_name(wrapper), RUNWATCH), **TO_THE_CONSOLE)
    (tmp_path / "client.py").write_text(TRACED_CLIENT)
    script = f"{wrapper} {sys.executable} client.py {server.address}"
    sent = spans(run_script(script, tmp_path, **TO_THE_CONSOLE))

    api = connect(server)
    statuses = HealthStub(api.channel).Watch(HealthCheckRequest(), timeout=60)
    assert (health(api), next(statuses).status) == ("SERVING", HealthCheckResponse.SERVING)
    eventually(lambda: server.metric("runwatch_watchers") == 0)
    with ThreadPoolExecutor() as pool:
        wait = pool.submit(api.get, api.create("work").id, wait_seconds=50)
        eventually(lambda: server.metric("runwatch_watchers") == 1)
        api.Cancel(id="work")
        assert wait.result().done
    assert server.stop() == 0
    assert next(statuses).status == HealthCheckResponse.NOT_SERVING

    for root in ("blocking", "asyncio"):
        (trace,) = (span["context"]["trace_id"] for span in sent if span["name"] == root)
        calls = {span["context"]["span_id"] for span in sent if "CLIENT" in span["kind"]}
        served = {
            (span["name"].rpartition("/")[2], span["attributes"]["rpc.grpc.status_code"])
            for span in spans(server.log)
            if span["context"]["trace_id"] == trace and span["parent_id"] in calls
        }
        assert served == {("Create", 0), ("Watch", 0), ("Get", 5), ("Cancel", 0)}
    assert not re.search("^Traceback", server.log, re.M), server.log


@pytest.mark.slow
def test_cost_the_burn_rate_and_the_states_are_exported(start_server):
    server = start_server()
    with Api(server.address) as api:
        api.BatchCreate(specs=[{"id": "job", "job": {}}, {}, {}])
        api.report("job", {"machine_up": {"cost_per_hour": "3.6"}}, {"spend": {"cost_usd": "2"}})
    assert eventually(lambda: server.metric("runwatch_cost_usd_per_hour")) == 3.6
    assert 2 <= server.metric("runwatch_cost_usd") < 3
    assert [server.metric("runwatch_operations", state=s) for s in ("queued", "starting")] == [2, 1]
