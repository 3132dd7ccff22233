"""Small histories from real servers, made by scripts, for the checker's tests to spoil."""

import contextlib
from random import Random

import runwatch
from runwatch.v1.run_pb2 import DECISION_APPROVED
from tests.faults import rounds, stamps
from tests.faults.actors import client
from tests.faults.actors.work import FREE, LIMITED, POOR, RICH, timestamp
from tests.faults.backups import Backup
from tests.faults.caller import Caller
from tests.faults.cluster import Cluster
from tests.faults.history import SECOND, SMALLEST_STEP, now
from tests.faults.sample_of_endings import Endings
from tests.faults.sample_of_sessions import Sessions
from tests.faults.sample_of_trees import Trees
from tests.faults.script import Script
from tests.support import broken_answers


def plain(folder):
    with _scripted("sqlite", folder) as (cluster, script):
        script.images()
        script.retried_job()
        script.approval_and_cancel()
        cluster.endpoint.misbehaviours.append(broken_answers.reset)
        script.trespass()
        script.client_waits()
        script.account()
        script.slots_and_locks()
        script.budget()
        script.watches()
        script.create("unconfirmed")
        script.claim("unconfirmed", "claim-unconfirmed", seconds=1, confirm=True)
        script.start("abandoned", seconds=1)


def endings(folder):
    with _scripted("sqlite", folder, kind=Endings) as (_, script):
        script.start_what_must_run_out()
        script.overrun()
        script.stalls()
        script.kept_lock()
        script.late_spend()


def trees(folder):
    with _scripted("sqlite", folder, kind=Trees) as (_, script):
        script.totals()
        script.cancels()
        script.budget_of_a_tree()
        script.budget_of_a_group()
        script.forgotten_group()
        script.slots_of_accounts()


def sessions(folder):
    with _scripted("sqlite", folder, kind=Sessions) as (_, script):
        script.settled_calls()
        script.silence()


def purge(folder):
    with _scripted("sqlite", folder) as (_, script):
        script.purged_customer()


def recoveries(folder):
    with _scripted("postgres", folder, steps_clock=True) as (cluster, script):
        token = script.start("kept")
        script.append("kept", token, "kept")
        cluster.hosts.fail_over(lambda: script.doomed_work(token))
        script.work_after_the_failover(token)
        script.work_across_a_step(cluster.step_clock)
        script.two_restores(Backup(cluster))


@contextlib.contextmanager
def _scripted(backend, folder, steps_clock=False, kind=None):
    retention = {"keep_events": 3600, "keep_operations": 3600}
    with Cluster(backend, folder, seed=0, quick=True, **retention) as cluster:
        cluster.start(steps_clock=steps_clock)
        connections = cluster.connect("sample")
        caller = Caller(connections, "sample", Random(0), timeout=60)
        cluster.endpoint.subscribe(caller)
        with runwatch.Client(
            cluster.servers[0].address, token=cluster.tokens["acme"], **RICH
        ) as real:
            yield cluster, (kind or _Script)(caller, real, connections.recorder)
        rounds.finish(cluster, caller, faults=[])


class _Script(Script):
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
        position = self.append("job", old, "early").position
        self._call("Heartbeat", RICH, claim_tokens=[old])
        self._call("Heartbeat", None, token="globex", claim_tokens=[old])
        self.report("job", old, "flaky", {"fail": {"code": "flaky", "retryable": True}})
        new = self.claim("job", "claim-job-again")
        self.report("job", old, "stale", {"start": {}})
        self._call("Heartbeat", RICH, claim_tokens=[old, new])
        self.append("job", old, "too late")
        self.append("job", new, "later")
        self.read_output("job")
        for _ in range(2):
            self.report("job", new, "exit", {"exit": {"exit_code": 0}})
        self._call("Get", RICH, id="job")
        self._call("BatchGet", RICH, ids=["job", "nothing"])
        self.append("job", new, "later")
        self.read_output("job", after_position=position, follow=True)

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

    def client_waits(self):
        wait, as_completed = self._client.wait, self._client.as_completed
        client.record(self._recorder, "wait", {"id": "job"}, lambda: [wait("job")])
        group = {"filter": {"group_id": "group"}}
        client.record(self._recorder, "as_completed", group, lambda: as_completed(group="group"))

    def account(self):
        self._call("Grant", RICH, account="ann", points="10", request_id="ann's")
        token = self.start("paid", account="ann", generation={"points_per_image": "2"})
        for stamp in ("one token", "another token"):
            self.report("paid", token, stamp, {"spend": {"key": "llm", "add_usd": "0.0000004"}})
        self.report("paid", token, "made", {"image": {"index": 0}})
        for _ in range(2):
            self._call("Refund", RICH, id="paid", points="0.5", **stamps.payment("refund"))
        for _ in range(2):
            self._call("Adjust", RICH, id="paid", usd="-0.25", **stamps.payment("adjustment"))
            self._call("Debit", RICH, account="ann", points="3", **stamps.payment("debit"))

    def slots_and_locks(self):
        self._call("SetGroup", RICH, group_id="slots", limits={"max_parallel": 2})
        for id in ("first", "second", "third"):
            self.create(id, group_id="slots", locks=[f"lock of {id}"])
        first, second = self._claim_batch("batch", group_id="slots")
        self._claim_batch("full", group_id="slots")
        self._call("Get", RICH, id="third")
        self._call("GetGroup", RICH, group_id="slots")
        spec = stamps.on_spec({"id": "reserved", "locks": ["lock of first"]}, "reserved")
        self._call(
            "Create", RICH, spec=spec, lease=stamps.lease("unused", 600), request_id="reserved"
        )
        self.report("first", first.claim_token, "first ends", {"succeed": {}})
        self._call("Rerun", RICH, id="first", request_id="rerun")
        self.report("reserved", self.claim("reserved", "turn"), "reserved ends", {"succeed": {}})
        self.report("third", self.claim("third", "slot"), "third ends", {"succeed": {}})
        self.report("second", second.claim_token, "second ends", {"succeed": {}})

    def _claim_batch(self, stamp, **filter):
        fields = {"lease": stamps.lease(stamp, 600), "max_count": 3, "request_id": stamp}
        return self._call("BatchClaim", RICH, filter=filter, **fields).response.claims

    def budget(self):
        self._call("SetGroup", FREE, group_id="budget", limits={"budget_usd": "0.0005"})
        spec = stamps.on_spec(
            {"id": "costly", "name": LIMITED, "group_id": "budget", "job": {}}, "costly"
        )
        spec["policy"] = {"cancel_grace": {}}
        created = self._call("Create", FREE, spec=spec, lease=stamps.lease("costly", 600)).response
        report = stamps.report("gpu", {"machine_up": {"cost_per_hour": "37"}})
        self._call("Report", FREE, id="costly", claim_token=created.claim_token, **report)
        self._call("Get", FREE, id="costly", wait_seconds=30)
        self.create("starved", FREE, group_id="budget")

    def watches(self):
        self.create("waiting")
        self.watch()
        self.watch(endings_only=True)
        self.watch(after_revision=2)

    def doomed_work(self, token):
        self.create("lost-child", parent_id="kept")
        self.watch(filter={"roots_only": True})
        self.report("kept", token, "undone", {"progress": {"current": 1}})
        self.watch(filter={"ids": ["kept"]})
        self._lost_token = self.start("lost")
        self._lost_position = self.append("kept", token, "lost").position
        self._lost_page = self._call("List", RICH, page_size=1).response
        self.watch(after_revision=0)

    def work_after_the_failover(self, token):
        self.create("new")
        self.append("kept", token, "new")
        self.read_output("kept", after_position=self._lost_position)
        self.read_output("kept", after_position=3)
        self._call("Heartbeat", RICH, claim_tokens=[token, self._lost_token])
        self._call("List", RICH, page_size=1, page_token=self._lost_page.next_page_token)
        self.watch(after_revision=self._lost_page.revision)
        self.watch(after_revision=2)
        self.report("kept", token, "kept ends", {"succeed": {}})

    def work_across_a_step(self, step_clock):
        token = self.start("stepped", job={})
        machine = {"machine_up": {"cost_per_hour": "3600"}}
        self.report("stepped", token, "before the step", machine, {"spend": {"add_usd": "20"}})
        self.create("asked", run={"approval": {"key": "k", "timeout": {"seconds": 600}}})
        past = {"start": timestamp(now() - 60 * SECOND), "end": timestamp(now())}
        step_clock(-24 * SMALLEST_STEP)
        self._call("Get", RICH, id="asked")
        self._call("Get", RICH, id="kept")
        self._call("Grant", RICH, account="late", points="1", request_id="late")
        self.append("stepped", token, "after the step")
        self.report("stepped", token, "stepped ends", {"exit": {"exit_code": 0}})
        self._call("GetUsage", RICH, **past)

    def two_restores(self, backup):
        for id in ("lost-first", "lost-second"):
            self.create(id)
            revision = self._call("Get", RICH, id=id).response.operation.revision
            backup.restore()
            self.watch(after_revision=revision)
        self.create("restored")

    def purged_customer(self):
        """Only the customer has the name and the group `cart`. The red tag is a team's."""
        self._call("Grant", RICH, account="eve", points="2", request_id="eve's")
        labels = {"name": "cart", "group_id": "cart", "account": "eve"}
        for id, spec in (("bystander", {"group_id": "team"}), ("erased", labels)):
            token = self.start(
                id, tags={"colour": "red"}, generation={"points_per_image": "2"}, **spec
            )
            self.append(id, token, f"{id} says")
            self.report(
                id, token, f"{id} ends", {"spend": {"add_usd": "1"}}, {"image": {"index": 0}}
            )
        self.create("member", group_id="team")
        self._call("Cancel", RICH, id="member")
        self._call("Refund", RICH, id="erased", points="1", **stamps.payment("goodwill"))
        self._call("Debit", RICH, account="eve", points="1", **stamps.payment("closing"))
        self._call("Get", RICH, id="erased")
        self.read_output("erased")
        self._call("Purge", RICH, filter={"account": "eve"})
        self._call("Purge", RICH, filter={"ids": ["member"]})
        self._call("Get", RICH, id="erased")
        self.read_output("erased")
        self._call("Refund", RICH, id="erased", points="1", **stamps.payment("goodwill"))
        self._call("GetBalance", RICH, account="eve")
        self._call("GetGroup", RICH, group_id="team")
        self.watch(after_revision=0)
        self.watch(after_revision=0, filter={"group_id": "team"})
