"""Those who move money and report on it. They race each other and the work."""

import time

from runwatch.v1 import operation_pb2 as pb
from tests.faults import stamps
from tests.faults.actors import work
from tests.faults.history import SECOND


def keep_books(caller):
    scope = caller.random.choice([work.RICH, work.POOR, work.POOR])
    account = {"account": caller.random.choice(work.ACCOUNTS)}
    balance = caller.call("GetBalance", scope, **account).response.balance
    if scope is work.RICH or len(balance.remaining_points.partition(".")[0]) < 2:
        grant = {"points": _points(caller), "request_id": caller.unique(), **account}
        caller.call("Grant", scope, **grant)
        caller.move()
        if caller.chance(0.3):
            other = {"points": _points(caller)} if caller.chance(0.5) else {}
            caller.call("Grant", scope, **grant | other)
    elif caller.chance(0.3):
        # Some ask for all that remained a moment ago, and so lose to any charge since.
        points = balance.remaining_points if caller.chance(0.2) else _points(caller, 10)
        _pay(caller, "Debit", scope, points=points, **account)
    if caller.chance(0.2):
        caller.call("ListEntries", scope, page_size=20, **account)
    if caller.chance(0.1):
        caller.call("ListBalances", scope)
    time.sleep(0.15)


def correct(caller):
    random = caller.random
    scope = random.choice([work.RICH, work.POOR])
    for task in caller.newest(scope, 2, kinds=[pb.KIND_GENERATION], states=[pb.STATE_SUCCEEDED]):
        points = random.choice(["", _points(caller, 1), _points(caller, 3)])
        _pay(caller, "Refund", scope, id=task.id, points=points)
    scope = random.choice(work.SCOPES)
    for operation in caller.newest(scope, 1, done=caller.chance(0.5)):
        usd = random.choice(["", "-"]) + work.decimal(random.randrange(1, 10**17), 18)
        _pay(caller, "Adjust", scope, id=operation.id, usd=usd)
    time.sleep(0.5)


def report_on_the_past(caller, periods):
    """Asks about a few seconds that have just passed on the server's clock, and older ones."""
    random = caller.random
    for newest in caller.newest(work.RICH, 1):
        end = newest.created_at.ToMicroseconds() - random.randint(SECOND, 2 * SECOND)
        start = end - random.randint(1, 5 * SECOND)
        periods.append({"start": work.timestamp(start), "end": work.timestamp(end)})
        for period in (periods[-1], random.choice(periods)):
            words = random.sample(["day", "kind", "name", "root_name", "account", "spend_key"], 2)
            caller.call("GetUsage", random.choice(work.SCOPES), group_by=words, **period)
            caller.move()
    time.sleep(0.5)


def _pay(caller, method, scope, **fields):
    fields |= stamps.payment(caller.unique())
    for _ in range(2 if caller.chance(0.3) else 1):
        caller.call(method, scope, **fields)
        caller.move()


def _points(caller, most=100):
    return work.decimal(caller.random.randrange(1, most * 10**6), 6)
