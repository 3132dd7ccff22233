"""The real grpcurl, with no proto files: the manual's page, and reflection."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.docs import blocks
from tests.support.servers import clean_environment

*OPEN_COMMANDS, TOKEN_COMMAND = blocks("docs/grpcurl.md", "sh")


@pytest.fixture(scope="module")
def shell(program):
    path = os.pathsep.join([str(Path(program("grpcurl")).parent), os.environ["PATH"]])

    def shell(script, server, **variables):
        assert script.count("127.0.0.1:50051") == script.count("grpcurl ")
        return subprocess.run(
            ["bash", "-ec", script.replace("127.0.0.1:50051", server.address)],
            env=clean_environment(PATH=path, **variables),
            capture_output=True,
            text=True,
            timeout=60,
        )

    return shell


@pytest.fixture
def grpcurl(program, server):
    def start(*arguments, data=None):
        flags = ["-d", json.dumps(data)] if data else []
        command = [program("grpcurl"), "-plaintext", "-max-time", "60", *flags, server.address]
        return subprocess.Popen([*command, *arguments], stdout=subprocess.PIPE, text=True)

    def run(*arguments, data=None):
        with start(*arguments, data=data) as process:
            output = process.stdout.read()
        assert process.returncode == 0
        return output

    run.start = start
    return run


def answers(output):
    """grpcurl prints one indented JSON object after another."""
    return json.loads("[" + output.replace("\n}\n{", "\n},\n{") + "]")


@pytest.mark.slow
def test_each_command_of_the_page_answers_its_question(shell, start_server):
    server = start_server()
    results = [shell(command, server) for command in OPEN_COMMANDS]
    *asked, refused, health, described = results
    assert [result.stderr for result in results if result is not refused] == [""] * 11
    made, [queued], [listed], [held], [history], [group], [unfinished], [stopped], [watched] = (
        answers(result.stdout) for result in asked
    )

    assert [answer["operation"]["id"] for answer in made] == ["train-1", "train-1", "train-2"]
    assert queued["operation"]["queueReason"] == "QUEUE_REASON_NO_CAPACITY"
    assert queued["operation"]["blocker"] == {"noWorker": True}
    assert [worker["name"] for worker in listed["workers"]] == ["node-4"]
    assert held["operation"]["holder"].keys() == {"worker", "lastHeardAt", "expiresAt"}
    assert held["operation"]["holder"]["worker"] == "node-4"
    assert [event["cause"] for event in history["events"]] == ["CAUSE_CREATE", "CAUSE_REPORT"]
    assert group["group"]["costUsd"] == "0.250000"
    assert group["group"]["counts"] == {"queued": 1, "starting": 1}
    assert [operation["id"] for operation in unfinished["operations"]] == ["train-2", "train-1"]
    assert stopped["operation"]["state"] == "STATE_CANCELLED"
    assert watched["events"][0]["operation"] == stopped["operation"]
    assert refused.returncode != 0
    assert "group" in refused.stderr
    assert '"reason": "NOT_FOUND"' in refused.stderr
    assert json.loads(health.stdout) == {"status": "SERVING"}
    assert "rpc WaitImages" in described.stdout
    assert "optional int64 after_revision" in described.stdout


@pytest.mark.slow
def test_the_page_sends_a_token_and_reflection_needs_none(shell, guarded, acme):
    id = acme.add()
    allowed = shell(TOKEN_COMMAND, guarded, RUNWATCH_TOKEN=guarded.tokens.reader)
    assert json.loads(allowed.stdout)["operations"][0]["id"] == id
    assert '"reason": "BAD_TOKEN"' in shell(TOKEN_COMMAND, guarded, RUNWATCH_TOKEN="wrong").stderr
    for command in OPEN_COMMANDS[-2:]:
        assert shell(command, guarded).returncode == 0


def test_list_names_every_service(grpcurl):
    assert set(grpcurl("list").split()) >= {
        "google.longrunning.Operations",
        "grpc.health.v1.Health",
        "runwatch.v1.CreditService",
        "runwatch.v1.StatusService",
        "runwatch.v1.WorkerService",
    }


@pytest.mark.parametrize(
    ("symbol", "text"),
    [
        ("runwatch.v1.StatusService", "// For those who wait on work."),
        ("runwatch.v1.StatusService.Get", "// Returns one operation"),
        ("runwatch.v1.Operation", "// The same in every state and across retries."),
        ("google.longrunning.Operations", "rpc WaitOperation"),
    ],
)
def test_describe_shows_the_contract_with_its_comments(grpcurl, symbol, text):
    assert text in grpcurl("describe", symbol)


def test_work_is_created_read_watched_and_cancelled(grpcurl, workspace):
    scope = {"workspace": workspace}
    it = {"id": "resize-1", "scope": scope}
    spec = {"id": "resize-1", "input": {"width": 64}}
    grpcurl("runwatch.v1.WorkerService/Create", data={"spec": spec, "scope": scope})
    found = json.loads(grpcurl("runwatch.v1.StatusService/Get", data=it))["operation"]
    assert (found["state"], found["input"]) == ("STATE_QUEUED", {"width": 64})

    watch = {"filter": {"ids": ["resize-1"]}, "until_done": True, "scope": scope}
    with grpcurl.start("runwatch.v1.StatusService/Watch", data=watch) as watcher:
        opening = watcher.stdout.readline()
        grpcurl("runwatch.v1.StatusService/Cancel", data=it)
        responses = answers(opening + watcher.stdout.read())
    events = [event for response in responses for event in response.get("events", [])]
    assert [(event["cause"], event["operation"]["state"]) for event in events] == [
        ("CAUSE_SNAPSHOT", "STATE_QUEUED"),
        ("CAUSE_CANCEL", "STATE_CANCELLED"),
    ]
    assert watcher.returncode == 0


def test_a_longrunning_operation_is_printed_with_what_it_packs(grpcurl, work, workspace):
    id = work.add({"fail": {"code": "disk_full"}})
    name = f"workspaces/{workspace}/environments/main/operations/{id}"
    found = json.loads(grpcurl("google.longrunning.Operations/GetOperation", data={"name": name}))
    assert found["metadata"]["state"] == "STATE_FAILED"
    assert found["error"]["details"] == [
        {"@type": "type.googleapis.com/runwatch.v1.Failure", "code": "disk_full"}
    ]


@pytest.mark.slow
def test_reflection_answers_as_v1_too(server):
    buf = Path(sys.executable).with_name("buf")
    command = [buf, "curl", "--protocol", "grpc", "--http2-prior-knowledge"]
    command += ["--reflect-protocol", "grpc-v1", "--data", "{}"]
    url = f"http://{server.address}/runwatch.v1.CreditService/GetReceiptKeys"
    assert "jwks" in subprocess.check_output([*command, url], text=True, timeout=60)
