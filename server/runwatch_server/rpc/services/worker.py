"""runwatch.v1.WorkerService."""

from google.protobuf.struct_pb2 import Value

from runwatch.shared.errors import CallError, invalid
from runwatch.shared.ids import new_id
from runwatch.v1 import worker_service_pb2 as pb
from runwatch_server import lifecycle
from runwatch_server.common import bounds
from runwatch_server.common.access import Permission, require_id
from runwatch_server.common.digests import digest
from runwatch_server.common.selection import Selection
from runwatch_server.kernel.idempotency import RequestId
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.writes.claim import AttachClaim
from runwatch_server.kernel.writes.create import CreateMany, CreateOne, CreateRerun, ValidatedSpec
from runwatch_server.kernel.writes.heartbeat import RenewLeases
from runwatch_server.kernel.writes.report import ApplyReport, ApplyReports, ValidatedReport
from runwatch_server.lifecycle import pricing
from runwatch_server.rpc.call import Call
from runwatch_server.rpc.claims import Claims
from runwatch_server.rpc.dispatch import needs
from runwatch_server.rpc.validation import fields, holders, reports, specs


class WorkerService:
    DESCRIPTOR = pb.DESCRIPTOR

    def __init__(self, stretch_seconds: float) -> None:
        self._claims = Claims(stretch_seconds)

    @needs(Permission.SUBMIT)
    async def Create(self, request: pb.CreateRequest, call: Call) -> pb.CreateResponse:
        scope, lease = call.principal.scope(request.scope), None
        if request.HasField("lease"):
            call.principal.require(Permission.WORK)
            lease = holders.check(request, call.principal, Selection.of_scope(scope))
        elif request.HasField("session"):
            raise invalid("session", "is for a claim; set a lease too")

        def validate() -> tuple[RequestId | None, ValidatedSpec]:
            price_terms = specs.check_spec(request.spec, "spec")
            terms = lease.content if lease else ()
            request_id = call.request_id(request.request_id, *scope, "Create", request.spec, *terms)
            return request_id, _validated_spec(
                request.spec, "spec", request.trace_context, price_terms
            )

        request_id, validated = await call.compute(validate)
        write = CreateOne(scope, validated, lease, call.actor, request_id)
        created = call.backend.store.write(write, call.size)
        if not lease:
            self._claims.handover.offer(scope, request.spec)
        return await created

    @needs(Permission.SUBMIT)
    async def BatchCreate(
        self, request: pb.BatchCreateRequest, call: Call
    ) -> pb.BatchCreateResponse:
        scope = call.principal.scope(request.scope)
        fields.count(request.specs, bounds.BATCH_ITEMS, "specs")
        placed = [(spec, f"specs[{position}]") for position, spec in enumerate(request.specs)]

        def validate() -> tuple[RequestId | None, list[ValidatedSpec]]:
            checked = [(spec, field, specs.check_spec(spec, field)) for spec, field in placed]
            request_id = call.request_id(request.request_id, *scope, "BatchCreate", *request.specs)
            trace = request.trace_context
            return request_id, [
                _validated_spec(spec, field, trace, terms) for spec, field, terms in checked
            ]

        request_id, validated_specs = await call.compute(validate)
        write = CreateMany(scope, validated_specs, call.actor, request_id)
        created = call.backend.store.write(write, call.size)
        for spec in request.specs[:1]:
            self._claims.handover.offer(scope, spec)
        return await created

    @needs(Permission.WORK)
    async def Claim(self, request: pb.ClaimRequest, call: Call) -> pb.ClaimResponse:
        if token := request.claim_token:
            if request.HasField("filter") or request.HasField("lease") or request.wait_seconds:
                raise invalid("claim_token", "names a claim; set no filter, lease or wait")
            session = holders.session_of(request, call.principal)
            write = AttachClaim(token, holders.permitted_key(token, call.principal), session)
            return await call.backend.store.write(write, call.size)
        claimed = await self._claims.claim(call, request, 1)
        return claimed[0] if claimed else pb.ClaimResponse()

    @needs(Permission.WORK)
    async def BatchClaim(self, request: pb.BatchClaimRequest, call: Call) -> pb.BatchClaimResponse:
        count = fields.number(request.max_count, "max_count", bounds.BATCH_ITEMS) or 1
        claimed = await self._claims.claim(call, request, count)
        return pb.BatchClaimResponse(claims=claimed)

    @needs(Permission.WORK)
    async def Heartbeat(self, request: pb.HeartbeatRequest, call: Call) -> pb.HeartbeatResponse:
        tokens = holders.tokens(request.claim_tokens, "claim_tokens", call.principal)
        response = await call.backend.store.write(write := RenewLeases(tokens), call.size)
        while write.undecided:
            response.MergeFrom(
                await call.backend.store.write(write := RenewLeases(write.undecided))
            )
        return response

    @needs(Permission.WORK)
    async def Report(self, request: pb.ReportRequest, call: Call) -> pb.ReportResponse:
        write = ApplyReport(
            await call.compute(lambda: _validated_report(request, call)), call.actor
        )
        return await call.backend.store.write(write, call.size)

    @needs(Permission.WORK)
    async def BatchReport(
        self, request: pb.BatchReportRequest, call: Call
    ) -> pb.BatchReportResponse:
        fields.count(request.reports, bounds.BATCH_ITEMS, "reports")
        checked = await call.compute(
            lambda: [_report_or_refusal(one, call) for one in request.reports]
        )
        response = pb.BatchReportResponse()
        while (done := len(response.outcomes)) < len(checked):
            write = ApplyReports(checked[done:], call.actor, begun=bool(done))
            response.MergeFrom(await call.backend.store.write(write, 0 if done else call.size))
        return response

    @needs(Permission.SUBMIT)
    async def Rerun(self, request: pb.RerunRequest, call: Call) -> pb.RerunResponse:
        key, store = call.principal.key(request.scope, request.id), call.backend.store
        from_checkpoint, actor = request.from_checkpoint, call.actor
        parent_id = request.parent_id and require_id(request.parent_id, "parent_id")
        budget = request.budget_usd and fields.dollars(request.budget_usd, "budget_usd")
        options = filter(None, [parent_id, budget and f"${budget}"])
        content = ("Rerun", key.id, str(from_checkpoint), *options)
        request_id = call.request_id(request.request_id, *key.scope, *content)
        record, input = await store.look_up(queries.read_operation, key)
        call.size += len(input or b"")

        def rebuild() -> ValidatedSpec:
            spec = lifecycle.spec_of(record, Value.FromString(input) if input else None)
            spec.id, spec.parent_id = "", parent_id or spec.parent_id
            spec.policy.budget_usd = budget or spec.policy.budget_usd
            return _validated_spec(spec, "id", request.trace_context, pricing.terms_of_rerun(spec))

        validated = await call.compute(rebuild)
        write = CreateRerun(key, validated, from_checkpoint, actor, request_id, bool(parent_id))
        try:
            operation, changed = await store.write(write, call.size)
        except CallError as refusal:
            # The request has no spec that a refusal could point into.
            message = refusal.message.replace(refusal.field, f"rerunning {key.id}", 1)
            if refusal.field.startswith("id."):
                field = "parent_id" if refusal.field == "id.parent_id" else "id"
                raise type(refusal)(message, field=field, metadata=refusal.metadata) from None
            raise
        return pb.RerunResponse(operation=operation, changed=changed)


def _report_or_refusal(request: pb.ReportRequest, call: Call) -> ValidatedReport | CallError:
    try:
        return _validated_report(request, call)
    except CallError as refusal:
        return refusal.with_traceback(None)


def _validated_report(request: pb.ReportRequest, call: Call) -> ValidatedReport:
    key = call.principal.key(request.scope, request.id)
    if request.force:
        call.principal.require(Permission.CANCEL)
    reports.check_report(request)
    request_id = None
    if request.request_id:
        # The same scope may be named or left to its default.
        request.ClearField("scope")
        request_id = call.request_id(request.request_id, *key.scope, "Report", request)
    return ValidatedReport(key, request, request_id)


def _validated_spec(
    spec: pb.OperationSpec, field: str, trace: pb.TraceContext, terms: lifecycle.PriceTerms
) -> ValidatedSpec:
    spec.id = spec.id or new_id(spec.WhichOneof("kind"))
    return ValidatedSpec(spec, digest(spec), field, specs.trace_context(trace), terms)
