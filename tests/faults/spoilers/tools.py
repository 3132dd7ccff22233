"""What the spoilers share. Each spoiler damages a sound history of `sample.py` in one way."""

from collections.abc import Callable
from typing import NamedTuple

from runwatch.v1 import event_pb2 as events

SPOILERS = {}


class Spoiler(NamedTuple):
    spoil: Callable
    sample: str
    # The violation that the checker must find, and some words of it.
    guarantee: str
    operation: str
    words: str


def breaks(guarantee, operation, words="", sample="plain"):
    def register(spoil):
        SPOILERS[f"{guarantee}-{spoil.__name__}"] = Spoiler(
            spoil, sample, guarantee, operation, words
        )

    return register


def calls(recorded, method, **fields):
    return [
        call
        for call in recorded.calls
        if call.method == method and all(getattr(call.request, k) == v for k, v in fields.items())
    ]


def call(recorded, method, **fields):
    return calls(recorded, method, **fields)[0]


def report(recorded, request_id):
    return call(recorded, "Report", request_id=request_id).request


def story(recorded, id):
    return [event for event in recorded.log if event.operation.id == id]


def append(recorded, event):
    recorded.log.append(copy := events.Event())
    copy.CopyFrom(event)
    copy.revision = copy.operation.revision = len(recorded.log)
    return copy


def refuse(call, reason):
    call.responses.clear()
    call.code, call.reason = "FAILED_PRECONDITION", reason
