"""Conserved, for usage: over all time it is the sum of the exact amounts, however it is grouped.

The harness asks for it once all work has ended.
"""

from collections import Counter, defaultdict
from fractions import Fraction

from runwatch.v1.operation_pb2 import Kind
from tests.faults.checker.answers import scope_of
from tests.faults.checker.evidence import reaches
from tests.faults.checker.money import amounts, exact, rounded, shown

# A round seldom sees midnight, so the rows of its days are only added up.
_TIME_WORDS = ("day", "month")


def conserved(evidence):
    for call in evidence.answered("GetUsage"):
        words = [word for word in call.request.group_by if word not in _TIME_WORDS]
        scope, where = scope_of(call.request), f"usage by {list(call.request.group_by)}"
        dollars, points = _add_up(evidence, call, words)
        given = defaultdict(list)
        for row in call.response.rows:
            given[tuple(row.keys[word] for word in words)].append(row)
        for keys in {*given, *dollars, *points}:
            if problem := _difference(given[keys], dollars[keys], points[keys]):
                yield scope, f"{where} has for {keys} {problem}"
        if problem := _difference([call.response.total], dollars.total(), points.total()):
            yield scope, f"{where} has in all {problem}"


def _add_up(evidence, call, words):
    dollars, points = Counter(), Counter()
    for key, found in amounts(evidence).items():
        if reaches(call, key):
            operation = evidence.stories[key][0].operation
            for spend_key, spent in found.spend.items():
                dollars[_keys(operation, words, spend_key)] += spent
            dollars[keys := _keys(operation, words, "")] += found.machines + found.adjustment
            points[keys] -= sum(movement.points for movement in found.movements)
    return dollars, points


def _keys(operation, words, spend_key):
    values = {
        "name": operation.name,
        "kind": Kind.Name(operation.kind).removeprefix("KIND_").lower(),
        "group": operation.group_id,
        "account": operation.account,
        "workspace": operation.scope.workspace,
        "spend_key": spend_key,
    } | {f"tag:{key}": value for key, value in operation.tags.items()}
    return tuple(values.get(word, "") for word in words)


def _difference(rows, dollars, points):
    """Each row is rounded once, so only a sum of several may be off, by a millionth for each."""
    cost = sum(exact(row.cost_usd) for row in rows)
    charged = sum(exact(row.net_charged_points) for row in rows)
    if abs(cost - rounded(dollars)) <= Fraction(max(0, len(rows) - 1), 10**6) and charged == points:
        return ""
    return f"${shown(cost)} and {shown(charged)} points, not ${shown(dollars)} and {shown(points)}"
