"""A history, indexed for the questions that the checks ask."""

import itertools
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from google.protobuf.message import Message

from runwatch.v1.event_pb2 import CAUSE_CLAIM, CAUSE_CREATE, CAUSE_REPORT
from tests.faults import stamps
from tests.faults.history import SECOND, UNDECIDED, Call


def micros(time):
    return time.seconds * SECOND + time.nanos // 1000


def scope_of(message):
    return (message.scope.workspace, message.scope.environment)


def key_of(message):
    """Of an operation, or of a request that names one."""
    return (*scope_of(message), message.id)


def reaches(call, key):
    workspace, environment = scope_of(call.request)
    return key[0] == call.token and workspace in ("*", key[0]) and environment in ("*", key[1])


@dataclass(slots=True)
class Change:
    """An event of the log."""

    revision: int
    key: tuple[str, str, str]
    # When its transaction began to write; the commit came later.
    at: int
    event: Message
    operation: Message
    before: Message | None
    stamp: str | None


class Sighting(NamedTuple):
    """A caller was shown an operation."""

    call: Call
    at: int
    key: tuple[str, str, str]
    revision: int
    # None if the answer gave only the revision.
    operation: Message | None


class Write(NamedTuple):
    """One sending of one stamped command, which may be part of a batch."""

    call: Call
    command: Message
    key: tuple[str, ...]
    ok: bool
    reason: str

    @property
    def refused(self):
        return self.reason not in UNDECIDED


class _HighWater:
    def __init__(self, marks):
        marks.sort()
        self._times = [at for at, _ in marks]
        self._highest = [0, *itertools.accumulate((revision for _, revision in marks), max)]

    def before(self, at):
        return self._highest[bisect_left(self._times, at)]


class Evidence:
    def __init__(self, history):
        self.history = history
        self.calls = defaultdict(list)
        self.log = {}
        self.stories = {}
        # Both by (cause, stamp).
        self.effects = defaultdict(list)
        self.writes = defaultdict(list)
        self.sightings = []
        # What the checks work out once and share.
        self.memo = {}
        for event in history.log:
            self._add_event(event)
        for call in history.calls:
            self.calls[call.method].append(call)
            self.sightings += _sightings(call)
            for cause, stamp, write in _writes(call):
                self.writes[cause, stamp].append(write)

        marks = defaultdict(list)
        for sighting in self.sightings:
            marks[sighting.key].append((sighting.at, sighting.revision))
        for call in self.answered("BatchCreate"):
            for id in call.response.ids:
                key = (*scope_of(call.request), id)
                created = self.stories[key][0].revision if key in self.stories else 1
                marks[key].append((call.ended_at, created))
        self._known = {key: _HighWater(seen) for key, seen in marks.items()}
        self._known_head = _HighWater([mark for seen in marks.values() for mark in seen])

    def answered(self, method):
        return [call for call in self.calls[method] if call.ok]

    def known(self, key, at):
        """The latest revision of an operation that any caller had been shown by then."""
        return self._known[key].before(at) if key in self._known else 0

    def known_head(self, at):
        return self._known_head.before(at)

    def as_of(self, key, revision):
        story = self.stories.get(key, [])
        position = bisect_right(story, revision, key=lambda change: change.revision)
        return story[position - 1] if position else None

    def may_be_deleted(self, key, at):
        if key not in self.stories:
            return False
        last = self.stories[key][-1].operation
        return last.done and micros(last.ended_at) + self.history.keep_operations < at

    def _add_event(self, event):
        operation = event.operation
        key = key_of(operation)
        story = self.stories.setdefault(key, [])
        before = story[-1].operation if story else None
        stamp = stamps.read(event, before)
        at = micros(operation.updated_at)
        change = Change(event.revision, key, at, event, operation, before, stamp)
        story.append(change)
        self.log[event.revision] = change
        if stamp is not None:
            self.effects[event.cause, stamp].append(change)


def _sightings(call):
    for at, response in call.responses:
        match call.method:
            case "Watch" | "ListEvents":
                operations = [event.operation for event in response.events]
            case "List":
                operations = response.operations
            case "Create" | "Claim" | "Report" | "Get" | "Cancel" | "Decide":
                operations = [response.operation] if response.HasField("operation") else []
            case "BatchReport":
                operations = []
                for report, outcome in zip(call.request.reports, response.outcomes, strict=True):
                    if not outcome.code:
                        yield Sighting(call, at, key_of(report), outcome.revision, None)
            case _:
                operations = []
        for operation in operations:
            yield Sighting(call, at, key_of(operation), operation.revision, operation)


def _writes(call):
    request = call.request

    def write(command, key, ok=call.ok, reason=call.reason):
        return Write(call, command, key, ok, reason)

    match call.method:
        case "Create" | "BatchCreate":
            for spec in [request.spec] if call.method == "Create" else request.specs:
                yield CAUSE_CREATE, spec.tags["stamp"], write(spec, (*scope_of(request), spec.id))
        case "Report":
            yield CAUSE_REPORT, request.request_id, write(request, key_of(request))
        case "BatchReport":
            outcomes = call.response.outcomes if call.ok else []
            for report, outcome in itertools.zip_longest(request.reports, outcomes):
                status = () if outcome is None else (not outcome.code, outcome.reason)
                yield CAUSE_REPORT, report.request_id, write(report, key_of(report), *status)
    if call.method in ("Create", "Claim") and request.HasField("lease"):
        granted = call.ok and bool(call.response.claim_token)
        key = key_of(call.response.operation) if granted else scope_of(request)
        yield CAUSE_CLAIM, request.lease.worker, write(request.lease, key, granted)
