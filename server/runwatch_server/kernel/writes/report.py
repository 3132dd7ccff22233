"""Report and BatchReport."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from runwatch.shared.errors import CallError
from runwatch.v1.worker_service_pb2 import BatchReportResponse, ReportRequest, ReportResponse
from runwatch_server import lifecycle
from runwatch_server.common.access import Actor
from runwatch_server.common.selection import Key
from runwatch_server.kernel.idempotency import RequestId
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write import Postponed, Write
from runwatch_server.lifecycle.reports import late_notice

# This many updates cost about as much as one more command.
_UPDATES_A_COMMAND = 5


class ValidatedReport(NamedTuple):
    """A report that has passed validation and access control."""

    key: Key
    request: ReportRequest
    request_id: RequestId | None


class ApplyReport(Write[ReportResponse]):
    def __init__(self, report: ValidatedReport, actor: Actor) -> None:
        self.keys, self.request_id = (report.key,), report.request_id
        self._report, self._actor = report, actor

    @property
    def commands(self) -> int:
        return 1 + len(self._report.request.updates) // _UPDATES_A_COMMAND

    def run(self, tx: Transaction) -> ReportResponse:
        row, notice = _apply(tx, self._report, self._actor)
        response = ReportResponse(notice=notice)
        response.operation.CopyFrom(tx.view(row))
        return response


class ApplyReports(Write[BatchReportResponse]):
    """Returns the outcomes of as many reports as fit into one commit."""

    def __init__(
        self, reports: Sequence[ValidatedReport | CallError], actor: Actor, *, begun: bool
    ) -> None:
        checked = [report for report in reports if isinstance(report, ValidatedReport)]
        # The rest of a batch loads its rows singly, or all would be loaded again for each commit.
        self.keys = () if begun else [report.key for report in checked]
        self._reports, self._actor = reports, actor

    @property
    def request_ids(self) -> Sequence[RequestId | None]:
        return [one.request_id for one in self._reports if isinstance(one, ValidatedReport)]

    @property
    def commands(self) -> int:
        return len(self._reports)

    def run(self, tx: Transaction) -> BatchReportResponse:
        response = BatchReportResponse()
        add_outcome = response.outcomes.add
        for report in self._reports:
            if isinstance(report, CallError):
                add_outcome(**_refused(report))
                continue
            try:
                row, notice = _apply(tx, report, self._actor)
            except CallError as error:
                add_outcome(**_refused(error))
            except Postponed:
                break
            else:
                operation = row.record.operation
                add_outcome(
                    revision=operation.revision,
                    state=operation.state,
                    cancel_requested=operation.cancel_requested,
                    notice=notice,
                )
            if tx.full:
                break
        return response


def _no_receipt(claims: object) -> str:
    """A feature that signs receipts puts its own signer into the command."""
    return ""


def _refused(error: CallError) -> dict[str, Any]:
    code = error.code.value[0]
    return {"code": code, "reason": error.reason, "message": error.message, "field": error.field}


def _apply(tx: Transaction, report: ValidatedReport, actor: Actor) -> tuple[Row, str]:
    key, request, request_id = report
    repeated = tx.idempotency.recall(request_id) is not None
    row = tx.get(key, can_wait=True)
    if repeated or (request_id and request_id.repeats(row.record.ending_request)):
        return row, ""
    # A list is several times quicker to go through than a repeated field.
    updates = request.updates[:]
    tx.count(0, len(updates) // _UPDATES_A_COMMAND)
    terms = request.claim_token, request.attempt, request.force, request.reserve
    command = lifecycle.Report(updates, _no_receipt, *terms, tx.clock.step.offset)
    before = row.record
    if not tx.apply(row, command, actor):
        return row, late_notice(row.record, updates)
    if request_id and request.claim_token and row.record.operation.done > before.operation.done:
        # Work ends once, so its record can hold this id in place of a row. No answer shows it.
        row.record.ending_request = request_id.joined()
        tx.operations.save(row)
    else:
        tx.idempotency.remember(request_id)
    return row, ""
