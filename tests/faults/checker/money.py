"""Conserved, for each operation: its amounts, worked out again in fractions from the requests."""

import math
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from runwatch.v1.event_pb2 import CAUSE_ADJUST, CAUSE_CREATE, CAUSE_REFUND, CAUSE_REPORT
from tests.faults.checker.answers import ending_code
from tests.faults.checker.claims import claim_of_each_token
from tests.faults.checker.evidence import Change, shared
from tests.faults.history import SECOND

HOUR = 3600 * SECOND
# The updates that can end work.
_ENDINGS = {"succeed", "fail", "cancelled", "requeue", "exit", "image", "failed_image"}


@lru_cache(maxsize=10_000)
def exact(text):
    return Fraction(text or 0)


def shown(amount):
    return str(Decimal(amount.numerator) / amount.denominator)


def rounded(dollars):
    """To millionths, with halves away from zero."""
    millionths = math.floor(abs(dollars) * 10**6 + Fraction(1, 2))
    return Fraction(-millionths if dollars < 0 else millionths, 10**6)


class Movement(NamedTuple):
    change: Change
    # What it did to a balance, so a charge is negative.
    points: Fraction


class Amounts(NamedTuple):
    """What an operation's events added to its cost, apart from machines, and did to its points."""

    # Each is a change, a spend key and dollars. An adjustment has the key "".
    payments: list[tuple[Change, str, Fraction]]
    movements: list[Movement]
    problems: list[str]


def conserved(evidence):
    for key, found in amounts(evidence).items():
        yield from ((key, problem) for problem in found.problems[:1])


@shared
def amounts(evidence):
    found = {}
    for key, story in evidence.stories.items():
        problems = []
        is_task = story[0].operation.HasField("generation")
        movements = _settle(evidence, story, problems) if is_task else []
        found[key] = Amounts(_add_up_cost(evidence, story, problems), movements, problems)
    return found


def _add_up_cost(evidence, story, problems):
    # The totals are by attempt and key, and `in_time` is by attempt.
    totals, in_time, by_key = Counter(), Counter(), Counter()
    late, adjustment, payments = 0, 0, []
    for change in story:
        operation, where = change.operation, f"at revision {change.revision}"
        for given, attempt, is_late in _spends(evidence, change):
            so_far = totals[attempt, given.key]
            more = exact(given.add_usd) or max(0, exact(given.cost_usd) - so_far)
            totals[attempt, given.key] += more
            by_key[given.key] += more
            if is_late:
                late += more
            else:
                in_time[attempt] += more
            payments += [(change, given.key, more)] * bool(more)
        if request := evidence.command(change, CAUSE_ADJUST):
            adjustment += exact(request.usd)
            payments.append((change, "", exact(request.usd)))
        costs = in_time.copy()
        for machine in operation.job.machines:
            up_at, down_at = map(evidence.clock.read, (machine.up_at, machine.down_at))
            length = (down_at or change.at) - up_at
            costs[machine.attempt] += exact(machine.cost_per_hour) * length / HOUR
        if exact(operation.cost_usd) != (cost := rounded(costs.total())):
            problems.append(f"{where}, it costs ${operation.cost_usd}, not ${shown(cost)}")
        for one in operation.attempts:
            if exact(one.cost_usd) != (cost := rounded(costs[one.number])):
                problem = f"attempt {one.number} costs ${one.cost_usd}, not ${shown(cost)}"
                problems.append(f"{where}, {problem}")
        if {key: exact(text) for key, text in operation.spend_usd.items()} != +by_key:
            problems.append(f"{where}, its spend by key is not what was reported")
        if exact(operation.late_spend_usd) != late:
            problems.append(f"{where}, its late spend is not ${shown(late)}")
        if exact(operation.adjustment_usd) != adjustment:
            problems.append(f"{where}, its adjustments do not come to {operation.adjustment_usd}")
    return payments


def _spends(evidence, change):
    """Each spend of an event's report, with its attempt and whether it came after the ending."""
    if (report := evidence.command(change, CAUSE_REPORT)) is None:
        return
    before, after = change.before, change.operation
    claim = claim_of_each_token(evidence).get(report.claim_token)
    # A restore may have taken the work back to an attempt before that of the claim.
    attempt = min(claim.attempt if claim else report.attempt or before.attempt, before.attempt)
    is_late, ends_it = before.done, after.done and ending_code(after) != "budget_reached"
    for update in report.updates:
        if update.HasField("spend"):
            yield update.spend, attempt, is_late
        is_late |= ends_it and update.WhichOneof("update") in _ENDINGS


def _settle(evidence, story, problems):
    """Returns what each event should have done to the task's balance."""
    order = _order(evidence, story[0])
    price, count = exact(order.points_per_image), order.image_count or 1
    settled, movements, later, previous = {}, [], 0, 0
    for change in story:
        for update in evidence.updates(change):
            if update.HasField("image"):
                points = exact(update.image.points) if update.image.points else price
                settled.setdefault(update.image.index, points)
            elif update.HasField("failed_image"):
                settled.setdefault(update.failed_image.index, 0)
        if change.operation.done:
            settled = dict.fromkeys(range(count), 0) | settled
        net = sum(settled.values()) + price * (count - len(settled))
        if request := evidence.command(change, CAUSE_REFUND):
            later += exact(request.points) or net - later
        if net - later != previous:
            movements.append(Movement(change, previous - (net - later)))
        previous = net - later

        task, where = change.operation.generation, f"at revision {change.revision}"
        books = task.settlement
        stated = (books.charged_points, books.refunded_points, books.net_charged_points)
        if tuple(map(exact, stated)) != (price * count, price * count - net, net):
            problem = f"charged, refunded and net are {stated}; net should be {shown(net)}"
            problems.append(f"{where}, {problem}")
        if exact(books.refunded_later_points) != later or later > net:
            problem = f"{books.refunded_later_points} points were refunded later"
            problems.append(f"{where}, {problem}; {shown(later)} were asked, of {shown(net)}")
        if sorted(image.index for image in (*task.images, *task.failed_images)) != sorted(settled):
            problems.append(f"{where}, an image is settled twice or not at all")
    return movements


def _order(evidence, created):
    """What was ordered, which for a rerun is what the first request of its line ordered."""
    while (original := (*created.key[:2], created.operation.rerun_of)) in evidence.stories:
        created = evidence.stories[original][0]
    spec = evidence.command(created, CAUSE_CREATE)
    return getattr(spec, "generation", created.operation.generation.spec)
