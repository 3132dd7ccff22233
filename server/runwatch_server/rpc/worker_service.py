"""runwatch.v1.WorkerService."""

import base64
import math
import secrets
import time
from dataclasses import replace

from runwatch._errors import CallError
from runwatch.v1 import worker_service_pb2 as pb
from runwatch.v1.operation_pb2 import STATE_QUEUED
from runwatch_server import limits
from runwatch_server.access import ALL, Permission
from runwatch_server.digests import digest
from runwatch_server.feed.waiting import Lines, Seen, wait_for
from runwatch_server.rpc.calls import Call, wait_seconds
from runwatch_server.rpc.checks import fields, filters, reports, specs
from runwatch_server.rpc.serving import needs
from runwatch_server.selection import Key
from runwatch_server.store.writes import claiming, creating, reporting
from runwatch_server.times import SECOND

_ID_PREFIXES = {"run": "run", "job": "job", "generation": "gen"}
_QUEUED = frozenset({STATE_QUEUED})


class WorkerService:
    def __init__(self) -> None:
        self._waiting_claims = Lines()

    @needs(Permission.SUBMIT)
    async def Create(self, request: pb.CreateRequest, call: Call) -> pb.CreateResponse:
        scope, lease = call.caller.scope(request.scope), None
        if request.HasField("lease"):
            call.caller.require(Permission.WORK)
            lease = specs.check_lease(request.lease)
        specs.check_spec(request.spec, "spec")
        request_id = call.request_id(
            request.request_id, *scope, "Create", request.spec, *map(str, lease or ())
        )
        order = _order(request.spec, "spec")
        write = creating.Create(scope, order, lease, call.caller.name, request_id)
        return await call.backend.store.write(write, call.size)

    @needs(Permission.SUBMIT)
    async def BatchCreate(
        self, request: pb.BatchCreateRequest, call: Call
    ) -> pb.BatchCreateResponse:
        scope = call.caller.scope(request.scope)
        fields.count(request.specs, limits.BATCH_ITEMS, "specs")
        placed = [(spec, f"specs[{position}]") for position, spec in enumerate(request.specs)]
        for spec, field in placed:
            specs.check_spec(spec, field)
        request_id = call.request_id(request.request_id, *scope, "BatchCreate", *request.specs)
        orders = [_order(spec, field) for spec, field in placed]
        write = creating.BatchCreate(scope, orders, call.caller.name, request_id)
        return await call.backend.store.write(write, call.size)

    @needs(Permission.WORK)
    async def Claim(self, request: pb.ClaimRequest, call: Call) -> pb.ClaimResponse:
        caller, store, asked = call.caller, call.backend.store, request.scope
        if token := request.claim_token:
            if request.HasField("filter") or request.HasField("lease") or request.wait_seconds:
                raise fields.invalid("claim_token", "names a claim; set no filter, lease or wait")
            return await store.write(claiming.TakeUp(token, _reached(token, call)), call.size)
        selection = filters.select(request.filter, asked, caller)
        if selection.states is not None and STATE_QUEUED not in selection.states:
            raise fields.invalid("filter", "leaves out queued work, and only that can be claimed")
        selection = replace(selection, states=_QUEUED, arrivals_only=True)
        lease, wait = specs.check_lease(request.lease), wait_seconds(request.wait_seconds)
        request_id = call.request_id(
            request.request_id,
            ALL if asked.workspace == ALL else caller.workspaces.one(asked.workspace),
            ALL if asked.environment == ALL else caller.environments.one(asked.environment),
            "Claim",
            request.filter,
            *map(str, lease),
        )
        write = claiming.Claim(selection, lease, caller.name, request_id)

        async def look() -> Seen[pb.ClaimResponse]:
            response, due = await store.write(write, call.size)
            again_in = math.inf if due is None else (due - store.now()) / SECOND
            return Seen(response, bool(response.claim_token), again_in)

        until = call.wait_until(wait)
        # Before it gets in line: a repeated request must find its own claim at once.
        seen = await look()
        if wait and not seen.ready:
            async with self._waiting_claims.turn((selection, caller), until) as first:
                if first:
                    return await wait_for(call.backend.feed, selection, call.guard, until, look)
        return seen.value

    @needs(Permission.WORK)
    async def Heartbeat(self, request: pb.HeartbeatRequest, call: Call) -> pb.HeartbeatResponse:
        fields.count(request.claim_tokens, limits.BATCH_ITEMS, "claim_tokens")
        tokens = [(token, _reached(token, call)) for token in request.claim_tokens]
        return await call.backend.store.write(claiming.Heartbeat(tokens), call.size)

    @needs(Permission.WORK)
    async def Report(self, request: pb.ReportRequest, call: Call) -> pb.ReportResponse:
        write = reporting.Report(_checked(request, call), call.caller.name)
        return pb.ReportResponse(operation=await call.backend.store.write(write, call.size))

    @needs(Permission.WORK)
    async def BatchReport(
        self, request: pb.BatchReportRequest, call: Call
    ) -> pb.BatchReportResponse:
        fields.count(request.reports, limits.BATCH_ITEMS, "reports")
        checked: list[reporting.Checked | CallError] = []
        for report in request.reports:
            try:
                checked.append(_checked(report, call))
            except CallError as refusal:
                checked.append(refusal.with_traceback(None))
        response = pb.BatchReportResponse()
        while (done := len(response.outcomes)) < len(checked):
            write = reporting.BatchReport(checked[done:], call.caller.name, begun=bool(done))
            response.MergeFrom(await call.backend.store.write(write, 0 if done else call.size))
        return response


def _reached(token: str, call: Call) -> Key | None:
    key = claiming.key_of(token)
    return key if key and call.caller.reaches(key) else None


def _checked(request: pb.ReportRequest, call: Call) -> reporting.Checked:
    key = call.caller.key(request.scope, request.id)
    if request.force:
        call.caller.require(Permission.CANCEL)
    reports.check_report(request)
    request_id = None
    if request.request_id:
        # The same scope may be named or left to its default.
        request.ClearField("scope")
        request_id = call.request_id(request.request_id, *key.scope, "Report", request)
    return reporting.Checked(key, request, request_id)


def _order(spec: pb.OperationSpec, field: str) -> creating.Order:
    spec.id = spec.id or f"{_ID_PREFIXES[spec.WhichOneof('kind') or 'run']}_{_unique_word()}"
    return creating.Order(spec, digest(spec), field)


def _unique_word() -> str:
    """Sorts by time, which keeps inserts into the index of ids together."""
    milliseconds = time.time_ns() // 1_000_000
    return base64.b32hexencode(milliseconds.to_bytes(6) + secrets.token_bytes(9)).decode()
