"""Those who purge, and then look on another replica for what is left."""

import contextlib
import time

from runwatch.v1 import operation_pb2 as pb
from tests.faults import stamps
from tests.faults.actors import work

_FAILURE = {"fail": {"code": "unwanted"}}


def purge_finished_work(caller):
    """Takes work that others are still watching, refunding and reporting on."""
    random = caller.random
    scope = random.choice(work.SCOPES)
    # A sweep's members are left alone, since purging a rerun allows a second one.
    which = random.choice([{"names": [work.QUEUED, work.RELAYED]}, {"group_id": work.CROWDED}])
    # These may be winding down, and must then be left alone.
    which["states"] = [pb.STATE_FAILED, pb.STATE_TIMED_OUT] * caller.chance(0.4)
    if found := caller.newest(scope, 3, done=True, **which):
        filter = {"ids": [operation.id for operation in found]}
        if "names" in which and found[0].group_id and caller.chance(0.3):
            filter = {"group_id": found[0].group_id}
        _purge(caller, scope, filter, found[0])
    time.sleep(0.5)


def erase_a_customer(caller):
    """Follows docs/erasing.md, for work whose name, group, account and spend key are its own."""
    random, name = caller.random, f"customer-{caller.unique()}"
    scope, account = work.RICH, {"account": name}
    caller.call("Grant", scope, points="20", request_id=name, **account)
    for kind in ({"run": {}}, {"generation": {"image_count": 2, "points_per_image": "1.5"}}):
        stamp = caller.unique()
        spec = {"id": stamp, "name": name, "group_id": name, "tags": {"colour": "red"}, **kind}
        # If its ending is undone, only the harness's last cancel ends it.
        spec["policy"] = {"cancel_grace": work.duration(0.1)}
        created, _ = caller.call(
            "Create", scope, spec=stamps.on_spec(spec | account, stamp), request_id=stamp
        )
        if created is None:
            # A restore or a failover has undone the grant.
            return
        spend = {"key": name, "add_usd": work.decimal(random.randrange(10**16), 18)}
        caller.call("Report", scope, id=stamp, **stamps.report(caller.unique(), {"spend": spend}))
        caller.call("Append", scope, id=stamp, **stamps.append(caller.unique()))
        _add_a_child(caller, scope, stamp)
        if caller.chance(0.2):
            caller.call("Purge", scope, filter=account)
        caller.call("Report", scope, id=stamp, **stamps.report(caller.unique(), _FAILURE))
    if answer := caller.call("GetBalance", scope, **account).response:
        points = answer.balance.remaining_points
        if points != "0" and caller.chance(0.8):
            caller.call("Debit", scope, points=points, **account, **stamps.payment(caller.unique()))
    purged = _purge(caller, scope, account, created.operation)
    caller.call("ListEntries", scope, account=purged.account_renamed_to or name)
    time.sleep(0.5)


def _add_a_child(caller, scope, parent_id):
    """It has the customer's account by inheritance, and the customer's name as its `root_name`."""
    stamp = caller.unique()
    spec = {"id": stamp, "name": work.LEAF, "parent_id": parent_id}
    spec["policy"] = {"cancel_grace": work.duration(0)}
    caller.call("Create", scope, spec=stamps.on_spec(spec, stamp), request_id=stamp)
    paid = stamps.spend(caller.unique(), work.new_spend(caller.random))
    caller.call("Report", scope, id=stamp, **paid)


def _purge(caller, scope, filter, operation):
    """`operation` is one that matches the filter."""
    purged, _ = caller.call("Purge", scope, filter=filter)
    caller.move()
    method = caller.random.choice(["Get", "ListEvents"])
    caller.call(method, scope, id=operation.id)
    list(caller.stream("ReadOutput", scope, 3, id=operation.id))
    replay = {
        "after_revision": operation.revision - 1,
        "filter": caller.random.choice([{"kinds": [operation.kind]}, {"names": [operation.name]}]),
    }
    with contextlib.closing(caller.stream("Watch", scope, 3, **replay)) as answers:
        any(response is None or response.synced for response, _ in answers)
    return purged
