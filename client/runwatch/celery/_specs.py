"""Describes a task as an operation. Its sender and its worker arrive at the same spec."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from google.protobuf.duration_pb2 import Duration

from runwatch._values.json import to_json
from runwatch.shared.limits import TEXT_BYTES
from runwatch.shared.tags import SCHEDULER_TAG
from runwatch.v1.operation_pb2 import Operation, Policy
from runwatch.v1.worker_service_pb2 import OperationSpec

TAGS = {SCHEDULER_TAG: "celery"}
# Celery decides on retries, so the policy allows as many attempts as a server does.
MOST_ATTEMPTS = 100

_POLICY = Policy(max_attempts=MOST_ATTEMPTS, retry_delay=Duration())
_TASK_ID_TAG = "celery.id"
_NOT_IN_IDS = re.compile(r"[^A-Za-z0-9._:-]")
_NOT_IN_LABELS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_LONGEST_ID, _LONGEST_LABEL, _DIGEST_LENGTH = 128, 256, 16


def spec_of(headers: Mapping[str, Any], store_arguments: bool) -> OperationSpec:
    """Returns the spec of the task whose message has these headers."""
    task_id, group = str(headers["id"]), headers.get("group")
    spec = OperationSpec(
        id=to_id(task_id),
        name=to_label(headers.get("shadow") or headers["task"]),
        group_id=to_id(str(group)) if group else "",
        tags=TAGS,
        policy=_POLICY,
    )
    if spec.id != task_id:
        spec.tags[_TASK_ID_TAG] = to_label(task_id)
    if store_arguments:
        shown = {
            name: str(headers.get(f"{name}repr") or "")[:TEXT_BYTES] for name in ("args", "kwargs")
        }
        spec.input.CopyFrom(to_json(shown, "input", lenient=True))
    return spec


def task_id_of(operation: Operation) -> str:
    return operation.tags.get(_TASK_ID_TAG, operation.id)


def to_id(text: str) -> str:
    """Returns the text if it is a valid id. Otherwise a digest keeps it apart from similar ones."""
    if 0 < len(text) <= _LONGEST_ID and not _NOT_IN_IDS.search(text):
        return text
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:_DIGEST_LENGTH]
    return f"{_NOT_IN_IDS.sub('_', text[: _LONGEST_ID - _DIGEST_LENGTH - 1])}-{digest}"


def to_label(value: object) -> str:
    return _NOT_IN_LABELS.sub("_", str(value)[:_LONGEST_LABEL])
