"""One operation on a clock that the test moves, treated as the writer treats a row."""

import json
from datetime import timedelta

from google.protobuf.timestamp_pb2 import Timestamp

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.run_pb2 import DECISION_APPROVED, DECISION_REJECTED
from runwatch.v1.worker_service_pb2 import OperationSpec, ReportRequest
from runwatch_server import lifecycle
from runwatch_server.common.formatting import state_name
from runwatch_server.common.times import SECOND, micros
from runwatch_server.rpc.validation.reports import check_report
from runwatch_server.rpc.validation.specs import check_spec

BEGINNING = 1_800_000_000 * SECOND

START = {"start": {}}
PROGRESS = {"progress": {"current": 1, "total": 2}}
ARTIFACT = {"artifact": {"name": "log", "url": "s3://bucket/log"}}
CHECKPOINT = {"checkpoint": {"string_value": "step 3"}}
LAUNCH = {"launch": {}}
DOWN = {"machine_down": {}}
REQUEUE = {"requeue": {"reason": "QUEUE_REASON_VOLUME_BUSY"}}
SUCCEED = {"succeed": {"result": {"string_value": "done"}}}
FAIL = {"fail": {"code": "broken"}}
RETRY = {"fail": {"code": "flaky", "retryable": True}}
CANCELLED = {"cancelled": {}}
RELEASE = {"release": {}}


def moment(second):
    stamp = Timestamp()
    stamp.FromMicroseconds(BEGINNING + round(second * SECOND))
    return stamp


def second_of(stamp):
    return (micros(stamp) - BEGINNING) / SECOND


def spend(total, key=""):
    return {"spend": {"cost_usd": total, "key": key}}


def add_spend(usd, key=""):
    return {"spend": {"add_usd": usd, "key": key}}


def up(rate, name="", **fields):
    return {"machine_up": {"cost_per_hour": rate, "name": name, **fields}}


def exit_with(code):
    return {"exit": {"exit_code": code}}


def ask(key="pay", prompt="Pay?", **fields):
    return {"request_approval": {"key": key, "prompt": prompt, **fields}}


def image(index, **fields):
    return {"image": {"index": index, **fields}}


def failed_image(index, retryable=False):
    return {"failed_image": {"index": index, "failure": {"code": "nsfw", "retryable": retryable}}}


def renew(index, url="https://cdn.test/new", **fields):
    return {"renew_link": {"index": index, "url": url, **fields}}


class Work:
    """Keywords are the policy, with lengths of time in seconds."""

    def __init__(self, kind="run", detail=None, *, metered=True, **policy):
        for name in policy.keys() - {"max_attempts", "budget_usd"}:
            policy[name] = timedelta(seconds=policy[name])
        if detail is None and kind == "generation":
            detail = {"image_count": 3, "points_per_image": "2.5"}
        spec = OperationSpec(id="op", policy=policy, **{kind: detail or {}})
        check_spec(spec, "spec")
        self.now = BEGINNING
        self.outage_ended_at, self.slow_commit = 0, (0, 0)
        self.token = ""
        self.tokens = []
        scope = pb.Scope(workspace="w", environment="e")
        created = lifecycle.create(spec, scope, self.now)
        if metered and kind == "generation":
            lifecycle.meter(created)
        self.record, self.charged, self.events = created.record, created.points, [created.cause]

    @property
    def op(self):
        return lifecycle.view(self.record, self.now)

    @property
    def state(self):
        return state_name(self.record.operation.state)

    def apply(self, command):
        self.wait(0)
        return self._apply(command)

    def wait(self, seconds):
        self.now += round(seconds * SECOND)
        while (due := lifecycle.next_deadline(self.record)) is not None and due <= self.now:
            self._apply(lifecycle.Timer(self.outage_ended_at, self.slow_commit))
        return self

    def outage(self, seconds):
        self.outage_ended_at = self.now + round(seconds * SECOND)
        return self.wait(seconds)

    def claim(self, lease=3600, worker="worker", confirm=False):
        nonce = f"claim-{len(self.tokens)}"
        self.apply(lifecycle.TakeClaim(nonce, worker, round(lease * SECOND), confirm))
        self.token = self.record.claim.token
        self.tokens.append(self.token)
        return self

    def heartbeat(self):
        return self.apply(lifecycle.Heartbeat(self.token))

    def report(self, *updates, token=None, attempt=0, force=False):
        """With the latest claim's token, unless it is forced or another is given."""
        request = ReportRequest(updates=updates, attempt=attempt, force=force)
        check_report(request)
        if token is None:
            token = "" if force else self.token
        return self.apply(lifecycle.Report(request.updates, json.dumps, token, attempt, force))

    def cancel(self, reason=""):
        return self.apply(lifecycle.Cancel(reason))

    def approve(self, key="pay"):
        return self.apply(lifecycle.Decide(key, DECISION_APPROVED))

    def reject(self, key="pay"):
        return self.apply(lifecycle.Decide(key, DECISION_REJECTED))

    def _apply(self, command):
        outcome = lifecycle.apply(self.record, command, self.now)
        self.record = outcome.record
        self.charged += outcome.points
        if outcome.cause:
            self.events.append(outcome.cause)
        return self


def changes_nothing(work, act):
    """True if `act` is accepted, makes no event and leaves only signs of life behind."""

    def seen():
        shown = pb.Operation()
        shown.CopyFrom(work.op)
        shown.ClearField("holder")
        shown.ClearField("last_active_at")
        return shown, len(work.events), work.charged

    before = seen()
    act()
    return seen() == before
