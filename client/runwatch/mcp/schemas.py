"""The parts of output schemas. Agents rely on the names, so they are spelt out, not derived."""

from typing import Any

from runwatch._values.enums import STATES
from runwatch.shared.states import FINAL

Schema = dict[str, Any]

TEXT = {"type": "string"}
INTEGER = {"type": "integer"}
NUMBER = {"type": "number"}
BOOLEAN = {"type": "boolean"}
OBJECT = {"type": "object"}
POINTS = {"type": "number", "minimum": 0}
DOLLARS = {"type": "string", "description": "US dollars, with six decimals."}
TIME = {"type": "string", "description": "RFC 3339."}
HINT = {"type": "string", "description": "What you can do next."}
ADVICE = {"type": "string", "description": "What the failure advises. Pass it on to the user."}
ENDINGS = [STATES.word(state) for state in sorted(FINAL)]


def record(required: dict[str, Schema], **optional: Schema) -> Schema:
    return {"type": "object", "properties": required | optional, "required": list(required)}


def array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def mapping(values: Schema) -> Schema:
    return {"type": "object", "additionalProperties": values}


def choice(*words: str) -> Schema:
    return {"type": "string", "enum": list(words)}


def or_null(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "null"}]}


STATUS = choice(*STATES)
NEXT_CURSOR = or_null(TEXT) | {"description": "Pass it as cursor for more; null at the end."}
PROGRESS = record({"current": INTEGER}, total=INTEGER, message=TEXT)
QUEUE_REASON = choice("no_capacity", "budget", "max_parallel", "volume_busy", "winding_down")
TREE = record(
    {
        "total": INTEGER,
        "counts": mapping(INTEGER),
        "done": BOOLEAN,
        "cost_usd": DOLLARS,
        "net_charged_points": POINTS,
    }
) | {"description": "The totals of this work and all below it."}
PLACE_IN_TREE: dict[str, Schema] = {"parent_id": TEXT, "root_id": TEXT, "tree": TREE}
WORKER_SHORTAGE = TEXT | {"description": "Why no worker has taken it."}
SILENT_SECONDS = INTEGER | {"description": "Since its last report or output, not its heartbeat."}
SIGNS_OF_LIFE: dict[str, Schema] = {
    "last_heard_at": TIME,
    "silent_seconds": SILENT_SECONDS,
    "stall_timeout_minutes": NUMBER,
}
LATE_SPEND = TEXT | {"description": "The part of the cost that was reported after the ending."}
WINDING_DOWN_UNTIL = TEXT | {"description": "It ended or stalled, and may be stopping until then."}
