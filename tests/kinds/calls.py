"""Shorthands over the raw API."""

from datetime import timedelta

from runwatch.v1.operation_pb2 import State


def seconds(count):
    return timedelta(seconds=count)


def state(operation):
    return State.Name(operation.state).removeprefix("STATE_").lower()


def between(start, end):
    return end.ToDatetime() - start.ToDatetime()


def claim(api, id, lease=600, worker="worker"):
    """Waits until the operation is due."""
    lease = {"worker": worker, "duration": seconds(lease)}
    claimed = api.Claim(filter={"ids": [id]}, lease=lease, wait_seconds=30)
    assert claimed.claim_token
    return claimed


def decide(api, id, decision="APPROVED", key="pay", **fields):
    return api.Decide(id=id, key=key, decision=f"DECISION_{decision}", **fields).operation


def ended(api, id):
    operation = api.get(id, wait_seconds=45)
    assert operation.done
    return operation


def history(api, id):
    return api.ListEvents(id=id).events


def balance(api):
    """Granted, net charged and remaining."""
    points = api.GetBalance().balance
    return points.granted_points, points.net_charged_points, points.remaining_points
