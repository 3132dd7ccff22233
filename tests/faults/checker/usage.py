"""Conserved, for usage: a report is the sum of the exact amounts that accrued in its period.

Where work or a purge was under way during the call, a row may lie between two sums. Otherwise they
are the same, so the usage of a past period cannot change.
"""

import functools
import math
from collections import defaultdict
from datetime import datetime
from zoneinfo import ZoneInfo

from runwatch.v1.operation_pb2 import Kind
from tests.faults.checker.accruals import Accrual, accruals
from tests.faults.checker.answers import scope_of
from tests.faults.checker.evidence import reaches, shared
from tests.faults.checker.money import exact, rounded, shown
from tests.faults.checker.stored_clock import micros
from tests.faults.history import PSEUDONYM, SECOND

_TIME_FORMATS = {"day": "%Y-%m-%d", "month": "%Y-%m"}
# A name is one label, in whichever of these places it stands.
_NAMES = ("name", "root_name")


class _Bounds:
    """The least and the most that a row can hold."""

    def __init__(self):
        self.dollars, self.points = [0, 0], [0, 0]

    def add(self, dollars, points, *, certain):
        for bounds, amount in ((self.dollars, dollars), (self.points, points)):
            if amount:
                bounds[0] += amount if certain else min(0, amount)
                bounds[1] += amount if certain else max(0, amount)

    def difference(self, rows):
        """Each row is rounded once, so a sum of several may be off by a millionth for each."""
        cost = sum(exact(row.cost_usd) for row in rows)
        charged = sum(exact(row.net_charged_points) for row in rows)
        (least, most), slack = map(rounded, self.dollars), exact("1e-6") * len(rows[1:])
        if least - slack <= cost <= most + slack and self.points[0] <= charged <= self.points[1]:
            return ""
        dollars, points = (
            " to ".join(map(shown, sorted({*bounds}))) for bounds in (self.dollars, self.points)
        )
        return f"${shown(cost)} and {shown(charged)} points, not ${dollars} and {points}"


def conserved(evidence):
    for call in evidence.answered("GetUsage"):
        request, words = call.request, list(call.request.group_by)
        scope, where = scope_of(request), f"usage by {words}"
        if request.HasField("start"):
            where += f" from {micros(request.start)} to {micros(request.end)}"
        (expected, total), given = _add_up(evidence, call), defaultdict(list)
        for row in call.response.rows:
            values = (row.keys[word] for word in words)
            given[tuple(PSEUDONYM if it.startswith(PSEUDONYM) else it for it in values)].append(row)
        for keys in {*given, *expected}:
            if problem := expected[keys].difference(given[keys]):
                yield scope, f"{where} has for {keys} {problem}"
        if problem := total.difference([call.response.total]):
            yield scope, f"{where} has in all {problem}"


def _add_up(evidence, call):
    request, rows, total = call.request, defaultdict(_Bounds), _Bounds()
    start, end = micros(request.start), micros(request.end) or math.inf
    known, latest = evidence.span(call, call.ended_at)
    for one in accruals(evidence):
        if one.start >= end or one.end <= start or one.until <= known:
            continue
        if reaches(call, one.key) and not latest < one.since < math.inf:
            length, certain = min(end, one.end) - max(start, one.start), one.since <= known
            amounts, choices = (one.dollars * length, one.points), [()]
            for word in request.group_by:
                values = _values(evidence, call, one, word)
                choices = [(*keys, value) for keys in choices for value in values]
            total.add(*amounts, certain=certain)
            for keys in choices:
                rows[keys].add(*amounts, certain=certain and len(choices) == 1)
    return rows, total


def _values(evidence, call, accrual, word):
    """The values under which a report may count an amount. PSEUDONYM stands for any pseudonym."""
    if word in _TIME_FORMATS:
        return [_date(accrual.start // SECOND, call.request.time_zone, word)]
    key, value = accrual.key, _label(evidence, accrual, word)
    purged, names = evidence.erased.operations, evidence.erased.account_names
    if not value or word in ("kind", "workspace") or not purged.maybe(key, call.ended_at):
        return [value]
    if word == "account":
        account = (*key[:2], value)
        if names.surely(account, call.sent_at):
            return [PSEUDONYM]
        return [value, PSEUDONYM] if names.maybe(account, call.ended_at) else [value]
    # A label stays as long as work that was not purged has it, so that its total holds.
    by_value, ended = _bearers(evidence, word), evidence.stories[key][-1].operation.ended_revision

    def is_kept(bearers):
        earlier = (other for other, since in bearers.items() if since <= ended)
        return not all(purged.maybe(other, call.ended_at) for other in earlier)

    if is_kept(bearers := by_value[*key[:2], value]):
        return [value]
    all_purged = all(purged.surely(other, call.sent_at) for other in bearers)
    values = [PSEUDONYM] if all_purged else [value, PSEUDONYM]
    # A tag's key is a label too, and once that is erased the work counts as untagged.
    with_key = (found for label, found in by_value.items() if label[:2] == key[:2] and label[2])
    return [*values, ""] if word.startswith("tag:") and not any(map(is_kept, with_key)) else values


@shared
def _bearers(evidence, word):
    """By scope and value, the operations that have a label, and since when their usage does."""
    found = defaultdict(dict)
    for one in [*accruals(evidence), *(Accrual(key, 0, 0, math.inf) for key in evidence.stories)]:
        for place in _NAMES if word in _NAMES else [word]:
            bearers = found[*one.key[:2], _label(evidence, one, place)]
            bearers[one.key] = min(one.since, bearers.get(one.key, math.inf))
    return found


def _label(evidence, accrual, word):
    operation = evidence.stories[accrual.key][0].operation
    match word:
        case "spend_key":
            return accrual.spend_key
        case "kind":
            return Kind.Name(operation.kind).removeprefix("KIND_").lower()
        case "workspace":
            return accrual.key[0]
        case "group":
            return operation.group_id
        case "root_name":
            return evidence.stories[evidence.line_of(accrual.key)[-1]][0].operation.name
        case "name" | "account":
            return getattr(operation, word)
    return operation.tags.get(word.removeprefix("tag:"), "")


@functools.cache
def _date(seconds, zone, word):
    return datetime.fromtimestamp(seconds, ZoneInfo(zone or "UTC")).strftime(_TIME_FORMATS[word])
