"""The real Python client, with every address: a worker, and callers who wait for its work.

A tap stamps and records each try of each unary call, so the checker judges those like any others.
The streams behind the waits are judged by what the waits return.
"""

import copy
import logging

import runwatch
from runwatch._transport.caller import Caller
from runwatch.shared.errors import CallError, NotFound, Unreachable
from runwatch.v1.output_service_pb2 import Chunk
from runwatch.v1.update_pb2 import Update
from tests.faults import stamps
from tests.faults.actors import work
from tests.faults.history import REQUESTS, RESPONSES

_NAME = "for the client"
_SCOPE = work.RICH
_TOKEN = _SCOPE["workspace"]
_SERVER = "of the client's choice"
# With a timeout the work ends however its worker fares, so each wait must end too.
_POLICY = {"max_attempts": 4, "retry_delay": 0.05, "cancel_grace": 3, "timeout": 12}
# The worker's first spend reaches that budget.
_LIMITS = [{}, {}, {"budget_usd": "0.0000004"}, {"max_runtime": 0.3}, {"stall_timeout": 0.2}]


def connect(recorder, addresses, tokens):
    _tap(recorder)
    # A restore or a failover can take an operation away from its worker, which then logs just that.
    logging.getLogger("runwatch").addFilter(
        lambda record: not (record.exc_info and isinstance(record.exc_info[1], NotFound))
    )
    return runwatch.Client(addresses, token=tokens[_TOKEN], **_SCOPE, retry_for=120)


def serve(client, random):
    """Works until SIGTERM."""

    @client.worker(_NAME, concurrency=4, lease=3, drain=0.1)
    def worker(claim):
        for step in range(random.randint(1, 3)):
            claim.log(f"step {step}")
            claim.metrics(step=step, loss=random.random())
            claim.add_spend("0.0000004", key="client")
            if claim.wait_until_stopped(random.uniform(0, 0.3)):
                _wind_down(claim, step)
            claim.raise_if_stopped()
        if random.random() < 0.1:
            claim.fail("flaky", retryable=True)
            return None
        return random.randrange(1000)

    worker.serve()


def _wind_down(claim, step):
    claim.log("stopping")
    claim.add_spend("0.0000003", key="client")
    claim.save_checkpoint(step)
    claim.artifact("dump", "file:///dump")


def _policy(random):
    return runwatch.Policy(**_POLICY, **random.choice(_LIMITS))


def wait(client, recorder, caller):
    stamp = caller.unique()
    id = client.create_run(_NAME, tags={"stamp": stamp}, policy=_policy(caller.random)).id
    record(recorder, "wait", {"id": id}, lambda: [client.wait(id)])


def wait_for_group(client, recorder, caller):
    group, policy = caller.unique(), _policy(caller.random)
    client.create_batch(
        runwatch.Spec.run(_NAME, group=group, tags={"stamp": f"{group}#{place}"}, policy=policy)
        for place in range(caller.random.randint(2, 5))
    )
    fields = {"filter": {"group_id": group}}
    record(recorder, "as_completed", fields, lambda: client.as_completed(group=group))


def record(recorder, method, fields, operations):
    """Records one of the client's waits, which the function `operations` makes."""
    request = REQUESTS[method](scope=_SCOPE, **fields)
    number = recorder.sent(method, _TOKEN, _SERVER, request.SerializeToString())
    try:
        for operation in operations():
            response = RESPONSES[method](operation=operation.proto)
            recorder.received(number, response.SerializeToString())
        recorder.ended(number, "OK")
    except CallError as error:
        _failed(recorder, number, error)


def _tap(recorder):
    call_once = Caller.call_once

    async def tapped(self, method, request, timeout):
        request = _stamped(method.name, copy.deepcopy(request))
        number = recorder.sent(method.name, _TOKEN, _SERVER, request.SerializeToString())
        try:
            response = await call_once(self, method, request, timeout)
        except CallError as error:
            _failed(recorder, number, error)
            raise
        recorder.received(number, response.SerializeToString())
        recorder.ended(number, "OK")
        return response

    Caller.call_once = tapped


def _stamped(method, request):
    if method in ("Claim", "BatchClaim"):
        request.lease.worker = request.request_id
    elif method == "Append":
        request.chunks.insert(0, Chunk(**stamps.append(request.request_id)["chunks"][0]))
    for report in [request] if method == "Report" else getattr(request, "reports", ()):
        names = {update.WhichOneof("update") for update in report.updates}
        if names != {"release"}:
            stamped = stamps.spend if names <= {"spend", "release"} else stamps.report
            report.updates.insert(0, Update(**stamped(report.request_id)["updates"][0]))
    return request


def _failed(recorder, number, error):
    reason = "" if isinstance(error, Unreachable) else error.reason
    recorder.ended(number, error.code.name, reason, error.message)
