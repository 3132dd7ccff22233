"""A small history from a real server, with no faults, for the checker's tests to spoil."""

from random import Random

from runwatch.v1.run_pb2 import DECISION_APPROVED
from tests.faults import rounds, stamps
from tests.faults.actors.work import FREE, POOR, RICH
from tests.faults.caller import Caller
from tests.faults.cluster import Cluster


def record(folder):
    with Cluster("sqlite", folder, seed=0, keep_events=3600, keep_operations=3600) as cluster:
        cluster.start()
        caller = Caller(cluster.connect("sample"), "sample", Random(0), timeout=60)
        script = _Script(caller)
        script.images()
        script.retried_job()
        script.approval_and_cancel()
        script.trespass()
        script.watches()
        script.start("abandoned", seconds=1)
        rounds.finish(cluster, caller, faults=[])


class _Script:
    def __init__(self, caller):
        self._caller, self._call = caller, caller.call

    def create(self, id, scope=RICH, **spec):
        spec = stamps.on_spec({"id": id, **spec}, id)
        self._call("Create", scope, spec=spec, request_id=f"create-{id}")

    def claim(self, id, stamp, seconds=600):
        lease = stamps.lease(stamp, seconds)
        fields = {"filter": {"ids": [id]}, "wait_seconds": 30, "request_id": stamp}
        return self._call("Claim", RICH, lease=lease, **fields).response.claim_token

    def start(self, id, seconds=600, **spec):
        self.create(id, **spec)
        return self.claim(id, f"claim-{id}", seconds)

    def report(self, id, token, stamp, *updates):
        self._call("Report", RICH, id=id, claim_token=token, **stamps.report(stamp, *updates))

    def images(self):
        self._call("Grant", RICH, points="100.000001", request_id="grant")
        self._call("Grant", RICH, points="100.000001", request_id="grant")
        self._call("Grant", RICH, points="5", request_id="grant")
        order = {"image_count": 2, "points_per_image": "1.1"}
        token = self.start("images", generation=order)
        self.report("images", token, "first", {"image": {"index": 0, "points": "0.7"}})
        self._call("GetBalance", RICH)
        self.report("images", token, "second", {"fail": {"code": "blurred"}})
        self._call("Report", RICH, id="images", **stamps.renewal("renewal", 0))
        self._call("Get", RICH, id="images")

    def retried_job(self):
        policy = {"max_attempts": 2, "retry_delay": {"nanos": 1000}}
        old = self.start("job", job={}, policy=policy)
        machine = {"machine_up": {"cost_per_hour": "99.5"}}
        self.report("job", old, "up", machine, {"spend": {"cost_usd": "0.0000015"}})
        self._call("Heartbeat", RICH, claim_tokens=[old])
        self._call("Heartbeat", None, token="globex", claim_tokens=[old])
        self.report("job", old, "flaky", {"fail": {"code": "flaky", "retryable": True}})
        new = self.claim("job", "claim-job-again")
        self.report("job", old, "stale", {"start": {}})
        self._call("Heartbeat", RICH, claim_tokens=[old, new])
        for _ in range(2):
            self.report("job", new, "exit", {"exit": {"exit_code": 0}})
        self._call("Get", RICH, id="job")

    def approval_and_cancel(self):
        self.create("asking", group_id="group", run={"approval": {"key": "k"}})
        self._call("Decide", RICH, id="asking", key="k", decision=DECISION_APPROVED)
        self._call("CancelGroup", RICH, group_id="group")
        self._call("List", RICH, filter={"group_id": "group"})
        self.create("ignored", policy={"cancel_grace": {"nanos": 1000}})
        self.report("ignored", "", "relayed", {"start": {}})
        self._call("Cancel", RICH, id="ignored")

    def trespass(self):
        self.create("theirs", POOR)
        for id in ("theirs", "nothing"):
            self._call("Get", FREE, id=id)
            self._call("Get", POOR, token="acme", id=id)

    def watches(self):
        self.create("waiting")
        for start in ({}, {"after_revision": 2}):
            for response, _ in self._caller.watch(RICH, 60, **start):
                if response.synced:
                    break
