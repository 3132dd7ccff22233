"""Report and BatchReport."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from runwatch._errors import CallError
from runwatch.v1.operation_pb2 import Operation
from runwatch.v1.worker_service_pb2 import BatchReportResponse, ReportRequest
from runwatch_server import lifecycle
from runwatch_server.selection import Key
from runwatch_server.store.batch import Batch
from runwatch_server.store.repeats import RequestId
from runwatch_server.store.rows import Row
from runwatch_server.store.writer import Write

_COMMIT_UPDATES = 5000


class Checked(NamedTuple):
    """A report that has passed validation and access control."""

    key: Key
    request: ReportRequest
    request_id: RequestId | None


class Report(Write[Operation]):
    def __init__(self, report: Checked, actor: str) -> None:
        self.keys = (report.key,)
        if report.request_id:
            self.request_ids = (report.request_id,)
        self._report, self._actor = report, actor

    def run(self, batch: Batch) -> Operation:
        return batch.view(_apply(batch, self._report, self._actor))


class BatchReport(Write[BatchReportResponse]):
    """Gives the outcomes of as many reports as fit into one commit, and of at least one."""

    def __init__(self, reports: Sequence[Checked | CallError], actor: str, *, begun: bool) -> None:
        checked = [report for report in reports if isinstance(report, Checked)]
        self.begun = begun
        # Or all that is left would be loaded again for each commit.
        self.keys = () if begun else [report.key for report in checked]
        self.request_ids = [report.request_id for report in checked if report.request_id]
        self._reports, self._actor = reports, actor

    @property
    def commands(self) -> int:
        return len(self._reports)

    def run(self, batch: Batch) -> BatchReportResponse:
        response, updates = BatchReportResponse(), 0
        add_outcome = response.outcomes.add
        for report in self._reports:
            if isinstance(report, CallError):
                add_outcome(**_refused(report))
                continue
            try:
                operation = _apply(batch, report, self._actor).record.operation
            except CallError as error:
                add_outcome(**_refused(error))
            else:
                add_outcome(
                    revision=operation.revision,
                    state=operation.state,
                    cancel_requested=operation.cancel_requested,
                )
            updates += len(report.request.updates)
            if updates >= _COMMIT_UPDATES or batch.full:
                break
        return response


def _refused(error: CallError) -> dict[str, Any]:
    code = error.code.value[0]
    return {"code": code, "reason": error.reason, "message": error.message, "field": error.field}


def _apply(batch: Batch, report: Checked, actor: str) -> Row:
    key, request, request_id = report
    repeated = batch.repeats.recall(request_id) is not None
    row = batch.get(key)
    if not repeated:
        # A list is several times quicker to go through than a repeated field.
        command = lifecycle.Report(
            request.updates[:], batch.sign, request.claim_token, request.attempt, request.force
        )
        if batch.apply(row, command, actor):
            batch.repeats.remember(request_id)
    return row
