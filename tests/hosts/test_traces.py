"""One request that creates work is one trace, under OpenTelemetry's SDK and instrumentation."""

import json
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from tests.kinds.calls import claim
from tests.ops.test_observing import TO_THE_CONSOLE, spans
from tests.support.api import Api
from tests.support.servers import RUNWATCH, clean_environment, run_command

pytestmark = pytest.mark.slow


def python(*arguments, **variables):
    finished = subprocess.run(
        [sys.executable, *arguments],
        cwd=Path(__file__).parents[2],
        env=clean_environment(**variables),
        capture_output=True,
        text=True,
        timeout=40,
    )
    assert finished.returncode == 0, finished.stderr
    assert "Failed to detach" not in finished.stderr
    return finished.stdout


def test_each_request_is_one_trace_with_its_work_and_without_background_calls(start_server):
    wrapper = Path(RUNWATCH).with_name("opentelemetry-instrument")
    server = start_server(command=(wrapper, RUNWATCH), **TO_THE_CONSOLE)
    ours = {}
    for flavour in ("Client", "AsyncClient"):
        place = {"RUNWATCH_ADDRESS": server.address, "RUNWATCH_WORKSPACE": flavour}
        ours[flavour] = json.loads(python("-m", "tests.hosts.traced_service", flavour, **place))
    assert server.stop() == 0
    served = [span for span in spans(server.log) if span["name"].startswith("/runwatch.")]
    known = {span["context"]["trace_id"] for sent in ours.values() for span in sent}
    assert [span["name"] for span in served if span["context"]["trace_id"] not in known] == []
    assert {span["status"]["status_code"] for span in served} == {"UNSET"}
    assert {"Create", "Watch", "Report"} <= {span["name"].rpartition("/")[2] for span in served}
    for sent in ours.values():
        check_traces(sent)


def check_traces(sent):
    by_id = {span["context"]["span_id"]: span for span in sent}
    roots = {span["context"]["trace_id"]: span["name"] for span in sent if not span["parent_id"]}
    traces = defaultdict(Counter)
    for span in sent:
        if span["parent_id"] and " http " not in span["name"]:
            traces[roots[span["context"]["trace_id"]]][span["name"].rpartition("/")[2]] += 1
    requests = [f"POST /{path}" for path in ("single", "batch", "track", "by-hand")]
    assert sorted(roots.values()) == sorted([*requests, "start-up", "process alone"])
    assert "start-up" not in traces
    single, batch, tracked, by_hand = (traces[name] for name in requests)
    assert single == {"Create": 1, "Watch": 2, "process work": 2, "step": 1, "Report": 2}
    assert (batch["process work"], batch["step"], batch["BatchReport"]) == (3, 3, 0)
    assert tracked == {"Create": 2, "process block": 1, "process function": 1, "Report": 3}
    assert by_hand == {"Create": 1, "process by hand": 1, "Report": 1}
    parents = {one["name"]: by_id.get(one["parent_id"], {}).get("name") for one in sent}
    assert (parents["step"], parents["between events"]) == ("process work", "POST /batch")

    (failed,) = (span for span in sent if span["status"]["status_code"] == "ERROR")
    assert failed["attributes"] == {"runwatch.id": "single", "runwatch.attempt": 1}
    assert failed["status"]["description"] == "Command 'false' returned non-zero exit status 1."
    assert len(failed["events"]) == 1
    assert "hunter2" not in json.dumps(sent)


def test_the_command_line_passes_on_traceparent(server, workspace):
    parent = f"00-{'a' * 32}-{'b' * 16}-01"
    place = {"RUNWATCH_ADDRESS": server.address, "RUNWATCH_WORKSPACE": workspace}
    run_command("create", "run", "work", "--id", "a", TRACEPARENT=parent, **place)
    with Api(server.address, workspace) as api:
        assert claim(api, "a").trace_context.traceparent == parent


UNTRACED = """
import sys, runwatch
with runwatch.Client() as rw, rw.track() as run:
    rw.wait(run.id, timeout=0.01)
assert not any(name.startswith("opentelemetry") for name in sys.modules)
import opentelemetry.trace
with runwatch.Client() as rw, rw.track():
    assert "runwatch._tracing.spans" not in sys.modules
"""


def test_a_program_that_does_not_trace_imports_nothing_for_it(server, workspace):
    python("-c", UNTRACED, RUNWATCH_ADDRESS=server.address, RUNWATCH_WORKSPACE=workspace)
