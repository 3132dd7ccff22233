"""Every write carries its request_id in a field that its event shows.

So the checker can tell which request made each event, without a model of the lifecycle.
"""

import hashlib
from fractions import Fraction

from runwatch.v1 import event_pb2 as events

_FORCED = "preempted"
_IN_PROGRESS = "stamp "
_SPEND_KEY = "stamp"


def on_spec(spec, request_id, position=0):
    return spec | {"tags": spec.get("tags", {}) | {"stamp": f"{request_id}#{position}"}}


def lease(request_id, seconds, confirm=False):
    return {"worker": request_id, "duration": {"seconds": seconds}, "confirm": confirm}


def report(request_id, *updates):
    if updates and all("spend" in update for update in updates):
        # The server stores this kind of report as a delta, which an artifact would prevent.
        stamp = {"progress": {"message": _IN_PROGRESS + request_id}}
    else:
        # An artifact, since it outlives a retry and suits every kind and state.
        stamp = {"artifact": {"name": "stamp", "url": request_id}}
    return {"request_id": request_id, "updates": [stamp, *updates]}


def spend(request_id, *updates):
    """A lost claim can only spend, so this stamp is an amount, of under a millionth of a dollar."""
    digits = int(hashlib.sha256(request_id.encode()).hexdigest(), 16) % (10**12 - 1) + 1
    stamp = {"spend": {"key": _SPEND_KEY, "add_usd": f"0.{digits:018d}"}}
    return {"request_id": request_id, "updates": [stamp, *updates]}


def release(request_id):
    """It has no stamp, since it may do nothing. A winding down ends once, whoever asks."""
    return {"request_id": request_id, "updates": [{"release": {}}]}


def forced_failure(request_id):
    failure = {"code": _FORCED, "message": request_id, "retryable": True}
    return {"request_id": request_id, "force": True, "updates": [{"fail": failure}]}


def renewal(request_id, index):
    """For a task that has ended."""
    renew = {"renew_link": {"index": index, "url": request_id}}
    return {"request_id": request_id, "updates": [renew]}


def append(request_id, chunks=(), points=()):
    stamp = {"stream": "stamp", "text": request_id}
    return {"request_id": request_id, "chunks": [stamp, *chunks], "points": points}


def payment(request_id):
    """For a refund, a debit or an adjustment. A grant has no reason, and is known by its amount."""
    return {"request_id": request_id, "reason": request_id}


def of_rerun(scope, id):
    """An operation is rerun once, whichever request asks for it."""
    return f"the rerun of {scope.workspace}/{scope.environment}/{id}"


def of_report(request):
    """The stamp that `read` finds in a report's event, or None for a mere release."""
    first = request.updates[0]
    if first.spend.key == _SPEND_KEY:
        return _of_amount(request.id, Fraction(first.spend.add_usd))
    return None if first.HasField("release") else request.request_id


def read(event, before):
    """The stamp of the request that made an event. `before` is the operation as it found it."""
    operation = event.operation
    match event.cause:
        case events.CAUSE_CREATE if operation.rerun_of:
            return of_rerun(operation.scope, operation.rerun_of)
        case events.CAUSE_REFUND | events.CAUSE_ADJUST:
            return event.reason
        case events.CAUSE_CREATE:
            return operation.tags.get("stamp", "")
        case events.CAUSE_CLAIM:
            return operation.holder.worker
        case events.CAUSE_REPORT if before is not None and (amount := _added(before, operation)):
            return _of_amount(operation.id, amount)
        case events.CAUSE_REPORT if before is not None and _is_late(before):
            if operation.artifacts != before.artifacts:
                return operation.artifacts[0].url
            if before.HasField("winding_down_until") > operation.HasField("winding_down_until"):
                return None
            pairs = zip(before.generation.images, operation.generation.images, strict=False)
            return next((new.url for old, new in pairs if new.url != old.url), "")
        case events.CAUSE_REPORT:
            message = operation.progress.message
            if message.startswith(_IN_PROGRESS) and message != before.progress.message:
                return message.removeprefix(_IN_PROGRESS)
            if operation.attempts and operation.attempts[-1].failure.code == _FORCED:
                return operation.attempts[-1].failure.message
            return operation.artifacts[0].url if operation.artifacts else ""
    return None


def _is_late(before):
    return before.done or before.HasField("winding_down_until")


def _added(before, after):
    old, new = (operation.spend_usd.get(_SPEND_KEY, "0") for operation in (before, after))
    return old != new and Fraction(new) - Fraction(old)


def _of_amount(id, dollars):
    return f"the spend of {dollars * 10**18}e-18 on {id}"
