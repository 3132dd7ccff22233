"""The tools' output schemas. Agents rely on these names, so they are spelt out, not derived."""

from typing import Any

Schema = dict[str, Any]

_TEXT = {"type": "string"}
_INTEGER = {"type": "integer"}
_NUMBER = {"type": "number"}
_BOOLEAN = {"type": "boolean"}
_OBJECT = {"type": "object"}
_POINTS = {"type": "number", "minimum": 0}
_DOLLARS = {"type": "string", "description": "US dollars, with six decimals."}
_TIME = {"type": "string", "description": "RFC 3339."}


def _object(required: dict[str, Schema], **optional: Schema) -> Schema:
    return {"type": "object", "properties": required | optional, "required": list(required)}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _choice(*words: str) -> Schema:
    return {"type": "string", "enum": list(words)}


def _or_null(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "null"}]}


_ENDINGS = ("succeeded", "failed", "cancelled", "timed_out")

_ARTIFACT = _object(
    {"name": _TEXT, "url": _TEXT, "size_bytes": _INTEGER}, mime_type=_TEXT, sha256=_TEXT
)
RUN = _object(
    {
        "run_id": _TEXT,
        "status": _choice("queued", "running", "awaiting_approval", *_ENDINGS),
        "result": {"description": "Any JSON value; null while there is none."},
        "artifacts": _list(_ARTIFACT),
        "cost": _DOLLARS,
    },
    error=_TEXT,
    approval=_object({"key": _TEXT, "prompt": _TEXT, "requested_at": _TIME}, expires_at=_TIME),
)

_ATTEMPT = _object(
    {
        "number": _INTEGER,
        "worker": _or_null(_TEXT),
        "started_at": _or_null(_TIME),
        "ended_at": _or_null(_TIME),
        "error": _or_null(_TEXT),
        "cost_usd": _DOLLARS,
    }
)
JOB = _object(
    {
        "id": _TEXT,
        "status": _choice("queued", "starting", "running", *_ENDINGS),
        "exit_code": _or_null(_INTEGER),
        "error": _or_null(_TEXT),
        "started_at": _or_null(_TIME),
        "ended_at": _or_null(_TIME),
        "cost_per_hour": _or_null(_DOLLARS),
        "cost_usd": _DOLLARS,
        "attempt": _INTEGER,
        "attempts": _list(_ATTEMPT),
        "tags": {"type": "object", "additionalProperties": _TEXT},
        "group_id": _or_null(_TEXT),
        "queue_reason": _or_null(_choice("no_capacity", "budget", "max_parallel", "volume_busy")),
        "next_attempt_at": _or_null(_TIME),
        "max_runtime_minutes": _or_null(_NUMBER),
        "capacity_wait_minutes": _or_null(_NUMBER),
    }
)

GENERATION_SUMMARY = _object(
    {"task_id": _TEXT, "status": _choice("processing", "completed", "failed")},
    error=_TEXT,
    image_url=_TEXT,
    receipt=_TEXT,
    generation_id=_TEXT,
    credits_remaining=_POINTS,
    isolatedReference=_object({"ref": _TEXT, "url": _TEXT, "generation_id": _TEXT}),
)

_FAILURE = _object({"code": _TEXT, "retryable": _BOOLEAN, "nextAction": _TEXT})
_SETTLEMENT = _object(
    {"status": _TEXT},
    quotedMaxPoints=_POINTS,
    estimatedMaxPoints=_POINTS,
    chargedPoints=_POINTS,
    refundedPoints=_POINTS,
    netChargedPoints=_POINTS,
)
_IMAGE = _object(
    {"index": _INTEGER},
    mimeType=_TEXT,
    width=_INTEGER,
    height=_INTEGER,
    revisedPrompt=_TEXT,
    deliveryStatus=_TEXT,
    expired=_BOOLEAN,
    expiresAt=_TEXT,
    linkExpiresAt=_TEXT,
    retainedUntil=_TEXT,
)
_FAILED_IMAGE = _object(
    {"index": _INTEGER, "error": _TEXT}, failure=_FAILURE, settlement=_SETTLEMENT
)
_DELIVERY: dict[str, Schema] = {
    "images": _list(_IMAGE),
    "failedImages": _list(_FAILED_IMAGE),
    "imageProgress": _object(dict.fromkeys(("total", "ready", "failed", "pending"), _INTEGER)),
    "settlement": _SETTLEMENT,
}
GENERATION = _object(
    {"taskId": _TEXT, "status": _TEXT},
    **_DELIVERY,
    deliveryStatus=_TEXT,
    cancelRequested=_BOOLEAN,
    error=_TEXT,
    failure=_FAILURE,
    notice=_TEXT,
    timing=_OBJECT,
    generation=_OBJECT,
    lineage=_OBJECT,
    outputContract=_OBJECT,
)

IMAGE_PAGE = _object(
    {
        "taskId": _TEXT,
        "status": _TEXT,
        **_DELIVERY,
        "nextCursor": _or_null(_TEXT),
        "complete": _BOOLEAN,
    }
)
