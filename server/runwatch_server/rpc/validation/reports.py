"""Validates reports and their updates."""

import re

from runwatch.shared.errors import invalid, too_much
from runwatch.v1.failure_pb2 import Failure
from runwatch.v1.generation_pb2 import FailedImage, Image
from runwatch.v1.operation_pb2 import Progress, QueueReason
from runwatch.v1.update_pb2 import Exit, RenewLink, Spend, Succeed, Update
from runwatch.v1.worker_service_pb2 import ReportRequest
from runwatch_server.common import bounds
from runwatch_server.common.formatting import quoted
from runwatch_server.rpc.validation import fields, specs

_is_code = re.compile(r"[a-z][a-z0-9_]*").fullmatch


def check_report(request: ReportRequest) -> None:
    updates = request.updates
    fields.count(updates, bounds.BATCH_ITEMS, "updates")
    if not updates:
        raise invalid("updates", "is empty; to renew a lease alone, use Heartbeat")
    fields.number(request.attempt, "attempt")
    if request.force and not request.attempt:
        raise invalid("attempt", "is required with force, so that no later attempt is hit")
    for position, update in enumerate(updates[:]):
        name = update.WhichOneof("update")
        if name is None:
            raise invalid(f"updates[{position}]", "is empty, or unknown to this server")
        field = f"updates[{position}].{name}"
        if request.force and name not in ("machine_down", "fail"):
            raise invalid(field, "cannot be forced; only machine_down and fail can")
        _check_update(update, name, field)


def _check_update(update: Update, name: str, field: str) -> None:
    match name:
        case "progress":
            _check_progress(update.progress, field)
        case "artifact":
            fields.label(update.artifact.name, f"{field}.name")
            fields.number(update.artifact.size_bytes, f"{field}.size_bytes")
        case "spend":
            _check_spend(update.spend, field)
        case "checkpoint":
            fields.payload(update.checkpoint, field)
        case "requeue":
            fields.choice(update.requeue.reason, QueueReason, f"{field}.reason", required=False)
            fields.moments(update.requeue, field, "next_attempt_at")
        case "succeed":
            _check_result(update.succeed, field)
        case "exit":
            if not update.exit.HasField("exit_code"):
                raise invalid(f"{field}.exit_code", "is required; 0 means success")
            _check_result(update.exit, field)
        case "fail":
            _check_failure(update.fail, field)
        case "request_approval":
            specs.check_approval(update.request_approval, field)
        case "machine_up":
            up = update.machine_up
            fields.label(up.name, f"{field}.name")
            up.cost_per_hour = fields.dollars(up.cost_per_hour or "0", f"{field}.cost_per_hour")
            fields.moments(up, field, "at")
        case "machine_down":
            fields.moments(update.machine_down, field, "at")
        case "image":
            _check_image(update.image, field)
        case "failed_image":
            _require_index(update.failed_image, field)
            _check_failure(update.failed_image.failure, f"{field}.failure")
            update.failed_image.ClearField("settlement")
        case "renew_link":
            _require_index(update.renew_link, field)
            fields.moments(update.renew_link, field, "link_expires_at")


def _check_progress(progress: Progress, field: str) -> None:
    if progress.current < 0 or progress.total < 0:
        fields.number(progress.current, f"{field}.current")
        fields.number(progress.total, f"{field}.total")
    # A character has at most four bytes.
    if len(progress.message) * 4 > bounds.TEXT_BYTES:
        progress.message = fields.cut(progress.message)


def _check_spend(spend: Spend, field: str) -> None:
    fields.label(spend.key, f"{field}.key")
    if not spend.add_usd:
        spend.cost_usd = fields.dollars(spend.cost_usd, f"{field}.cost_usd")
    elif spend.cost_usd:
        raise invalid(f"{field}.add_usd", "is set beside cost_usd; send a total or an addition")
    else:
        spend.add_usd = fields.dollars(spend.add_usd, f"{field}.add_usd")


def _check_result(ending: Succeed | Exit, field: str) -> None:
    if ending.HasField("result"):
        fields.payload(ending.result, f"{field}.result")


def _check_failure(failure: Failure, field: str) -> None:
    code = failure.code
    if len(code) > bounds.ID_LENGTH:
        raise too_much(f"{field}.code", f"is over {bounds.ID_LENGTH} characters long")
    if not _is_code(code):
        raise invalid(
            f"{field}.code", f"is {quoted(code)}; use a lower_snake_case word such as out_of_memory"
        )
    failure.message = fields.cut(failure.message)
    failure.next_action = fields.cut(failure.next_action)


def _check_image(image: Image, field: str) -> None:
    _require_index(image, field)
    fields.number(image.width, f"{field}.width")
    fields.number(image.height, f"{field}.height")
    fields.moments(image, field, "expires_at", "link_expires_at", "retained_until")
    if image.points:
        image.points = fields.points(image.points, f"{field}.points")
    for output_only in ("expired", "delivery_status", "receipt"):
        image.ClearField(output_only)


def _require_index(update: Image | FailedImage | RenewLink, field: str) -> None:
    if not update.HasField("index"):
        raise invalid(f"{field}.index", "is required; the first image is 0")
