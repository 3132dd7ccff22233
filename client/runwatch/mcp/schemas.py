"""The parts of output schemas. Agents rely on the names, so they are spelt out, not derived.

Every listed byte takes up a model's context. So a field whose name says what it is has no
description, and a small object is not spelt out. The manual has both.
"""

from typing import Any

from runwatch.shared.enums import STATES
from runwatch.shared.states import FINAL

Schema = dict[str, Any]

TEXT = {"type": "string"}
INTEGER = {"type": "integer"}
NUMBER = {"type": "number"}
BOOLEAN = {"type": "boolean"}
OBJECT = {"type": "object"}
POINTS = {"type": "number", "minimum": 0}
ADVICE = {"type": "string", "description": "Pass it on to the user."}
ENDINGS = [STATES.word(state) for state in sorted(FINAL)]


def record(required: dict[str, Schema], **optional: Schema) -> Schema:
    return {"type": "object", "properties": required | optional, "required": list(required)}


def outline(schema: Schema) -> Schema:
    """Returns the required fields and the hint of an answer that another tool lists in full."""
    return record({name: schema["properties"][name] for name in schema["required"]}, hint=TEXT)


def array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def choice(*words: str) -> Schema:
    return {"type": "string", "enum": list(words)}


def or_null(schema: Schema) -> Schema:
    words = {"enum": [*schema["enum"], None]} if "enum" in schema else {}
    return schema | {"type": [schema["type"], "null"]} | words


STATUS = choice(*STATES)
NEXT_CURSOR = or_null(TEXT)
QUEUE_REASON = choice("no_capacity", "budget", "max_parallel", "volume_busy", "winding_down")
ACCOUNT_LIMIT = INTEGER | {"description": "It waits for this limit on its account's active work."}
PLACE_IN_TREE: dict[str, Schema] = {"parent_id": TEXT, "root_id": TEXT, "tree": OBJECT}
SIGNS_OF_LIFE: dict[str, Schema] = {
    "last_heard_at": TEXT,
    "silent_seconds": INTEGER,
    "stall_timeout_minutes": NUMBER,
}
