"""Every write carries its request_id in a field that its event shows.

So the checker can tell which request made each event, without a model of the lifecycle.
"""

from runwatch.v1 import event_pb2 as events

_FORCED = "preempted"


def on_spec(spec, request_id, position=0):
    return spec | {"tags": spec.get("tags", {}) | {"stamp": f"{request_id}#{position}"}}


def lease(request_id, seconds):
    return {"worker": request_id, "duration": {"seconds": seconds}}


def report(request_id, *updates):
    # An artifact, since it outlives a retry and suits every kind and state.
    stamp = {"artifact": {"name": "stamp", "url": request_id}}
    return {"request_id": request_id, "updates": [stamp, *updates]}


def forced_failure(request_id):
    failure = {"code": _FORCED, "message": request_id, "retryable": True}
    return {"request_id": request_id, "force": True, "updates": [{"fail": failure}]}


def renewal(request_id, index):
    """For a task that has ended."""
    renew = {"renew_link": {"index": index, "url": request_id}}
    return {"request_id": request_id, "updates": [renew]}


def read(event, before):
    """The stamp of the request that made an event. `before` is the operation as it found it."""
    operation = event.operation
    match event.cause:
        case events.CAUSE_CREATE:
            return operation.tags.get("stamp", "")
        case events.CAUSE_CLAIM:
            return operation.holder.worker
        case events.CAUSE_REPORT if before is not None and before.done:
            pairs = zip(before.generation.images, operation.generation.images, strict=False)
            return next((new.url for old, new in pairs if new.url != old.url), "")
        case events.CAUSE_REPORT:
            if operation.attempts and operation.attempts[-1].failure.code == _FORCED:
                return operation.attempts[-1].failure.message
            return operation.artifacts[0].url if operation.artifacts else ""
    return None
