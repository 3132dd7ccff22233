"""A history, indexed for the questions that the checks ask."""

import functools
import itertools
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass

from google.protobuf.message import Message

from runwatch.v1.event_pb2 import CAUSE_REPORT
from tests.faults import stamps
from tests.faults.checker import answers
from tests.faults.checker.answers import is_winding_down, key_of, scope_of
from tests.faults.checker.erasures import Erasures
from tests.faults.checker.stored_clock import StoredClock


def shared(work_out):
    """Has a function of the evidence worked out once, for all the checks that need it."""

    @functools.wraps(work_out)
    def recall(evidence, *arguments):
        if (work_out, arguments) not in evidence.memo:
            evidence.memo[work_out, arguments] = work_out(evidence, *arguments)
        return evidence.memo[work_out, arguments]

    return recall


def describes(filter, operation):
    """Whether it matches the fields of a filter that are about what never changes."""
    return (
        (not filter.ids or operation.id in filter.ids)
        and (not filter.kinds or operation.kind in filter.kinds)
        and (not filter.names or operation.name in filter.names)
        and filter.group_id in ("", operation.group_id)
        and filter.parent_id in ("", operation.parent_id)
        and filter.root_id in ("", operation.root_id or operation.id)
        and not (filter.roots_only and operation.parent_id)
        and filter.account in ("", operation.account)
        and all(operation.tags.get(name) == value for name, value in filter.tags.items())
    )


def reaches(call, key):
    workspace, environment = scope_of(call.request)
    return key[0] == call.token and workspace in ("*", key[0]) and environment in ("*", key[1])


@dataclass(slots=True)
class Change:
    """An event of the log."""

    revision: int
    key: tuple[str, str, str]
    # By the stored clock, when its transaction began to write; the commit came later.
    at: int
    event: Message
    operation: Message
    before: Message | None
    stamp: str | None


class _HighWater:
    def __init__(self, marks):
        marks.sort()
        self._times = [at for at, _ in marks]
        self._highest = [0, *itertools.accumulate((revision for _, revision in marks), max)]

    def before(self, at):
        return self._highest[bisect_left(self._times, at)]


class Evidence:
    def __init__(self, history, lost):
        self.history = history
        # What recoveries had undone before this log's end.
        self.lost = lost
        self.clock = StoredClock(history)
        # A comparison of stored time with a caller's time allows for this much.
        self.drift = self.clock.drift
        self.calls = defaultdict(list)
        self.log = {}
        self.stories = {}
        # Both by (cause, stamp).
        self.effects = defaultdict(list)
        self.writes = defaultdict(list)
        # Every sending of a report, with those that have no stamp.
        self.reports = []
        # For each operation, the event since which it has been done and not winding down.
        self.over = {}
        # The keys above each operation, the nearest first, and all below each that has a child.
        self.ancestors, self.descendants = {}, {}
        self.sightings = []
        self._groups = defaultdict(list)
        self.memo = {}
        for event in history.log:
            self._add_event(event)
        for call in history.calls:
            self.calls[call.method].append(call)
            self.sightings += answers.sightings(call)
            for cause, stamp, write in answers.writes(call):
                if stamp is not None:
                    self.writes[cause, stamp].append(write)
                if cause == CAUSE_REPORT:
                    self.reports.append(write)
        self.claiming = self.calls["Create"] + self.calls["Claim"] + self.calls["BatchClaim"]
        self.renewing = self.calls["Heartbeat"] + self.calls["RenewSession"]
        self._changes = list(self.log.values())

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
        self.erased = Erasures(self)

    def answered(self, method):
        return [call for call in self.calls[method] if call.ok]

    def known(self, key, at):
        """The latest revision of an operation that any caller had been shown by then."""
        return self._known[key].before(at) if key in self._known else 0

    def known_head(self, at):
        return self._known_head.before(at)

    def span(self, call, at):
        """The lowest and the highest head that the log can have had between a call and `at`."""
        count = bisect_right(self._changes, at + self.drift, key=lambda change: change.at)
        return self.known_head(call.sent_at), self._changes[count - 1].revision if count else 0

    def following(self, revision):
        place = bisect_right(self._changes, revision, key=lambda change: change.revision)
        return self._changes[place] if place < len(self._changes) else None

    def members(self, call, group_id):
        """The keys that a call reaches, in one group or with an empty id in any."""
        keys = self._groups[group_id] if group_id else self.stories
        return [key for key in keys if reaches(call, key)]

    def matching(self, call, filter):
        """The keys that a call reaches, and that a filter describes."""
        named = [(*scope_of(call.request), id) for id in filter.ids]
        keys = self.stories.keys() & named if named else self.members(call, filter.group_id)
        return [key for key in keys if describes(filter, self.stories[key][0].operation)]

    def line_of(self, key):
        """An operation's key and its ancestors'."""
        return (key, *self.ancestors.get(key, ()))

    def with_descendants(self, keys):
        return {one for key in keys for one in (key, *self.descendants.get(key, ()))}

    def as_of(self, key, revision):
        story = self.stories.get(key, [])
        position = bisect_right(story, revision, key=lambda change: change.revision)
        return story[position - 1] if position else None

    def between(self, key, first, last):
        """The events that were an operation's latest at some revision of a span."""
        story = self.stories.get(key, [])
        start, end = (bisect_right(story, it, key=lambda one: one.revision) for it in (first, last))
        return story[max(0, start - 1) : end]

    def command(self, change, cause):
        """What the request that made an event asked for, if the event has that cause."""
        writes = self.writes.get((cause, change.stamp))
        return writes[0].command if writes and change.event.cause == cause else None

    def updates(self, change):
        return getattr(self.command(change, CAUSE_REPORT), "updates", ())

    @shared
    def unneeded_since(self, key):
        """The event since which it has been over and all below it has ended, if there is one."""
        stories = (self.stories[one] for one in self.descendants.get(key, ()))
        endings = [next((it for it in story if it.operation.done), None) for story in stories]
        changes = [self.over.get(key), *endings]
        return max(changes, key=lambda change: change.revision) if all(changes) else None

    def may_be_deleted(self, key, at):
        """By retention or by a purge."""
        if (unneeded := self.unneeded_since(key)) is None or unneeded.at > at + self.drift:
            return False
        ended_at = self.clock.read(self.over[key].operation.ended_at)
        expires_at = ended_at + self.history.keep_operations
        return expires_at < at + self.drift or self.erased.operations.maybe(key, at)

    def reads_of_groups(self):
        """The answers of GetGroup, except those of a group that may have begun anew.

        One with no limits is forgotten once all its work is erased, and a later member begins it.
        """
        for call in self.answered("GetGroup"):
            keys, erased = self.members(call, call.request.group_id), self.erased.operations
            joined = (self.stories[key][0].at + self.drift for key in keys[1:])
            may_be_new = any(
                at <= call.ended_at + 2 * self.drift
                and all(erased.maybe(it, at) for it in keys[:count])
                for count, at in enumerate(joined, 1)
            )
            if call.response.group.limits.ListFields() or not may_be_new:
                yield call

    def _add_event(self, event):
        operation = event.operation
        key = key_of(operation)
        story = self.stories.setdefault(key, [])
        before = story[-1].operation if story else None
        if before is None:
            self._groups[operation.group_id].append(key)
            parent = (*key[:2], operation.parent_id)
            self.ancestors[key] = self.line_of(parent) if parent in self.ancestors else ()
            for ancestor in self.ancestors[key]:
                self.descendants.setdefault(ancestor, []).append(key)
        stamp = stamps.read(event, before)
        at = self.clock.read(operation.updated_at)
        change = Change(event.revision, key, at, event, operation, before, stamp)
        story.append(change)
        self.log[event.revision] = change
        if operation.done and not is_winding_down(operation):
            self.over.setdefault(key, change)
        if stamp is not None:
            self.effects[event.cause, stamp].append(change)
