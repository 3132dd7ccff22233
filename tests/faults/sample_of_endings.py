"""The script of the sample in which work is taken from its holder, and spend comes late."""

from tests.faults import stamps
from tests.faults.actors.work import RICH, duration
from tests.faults.script import Script
from tests.support.servers import eventually


class Endings(Script):
    def spend(self, id, token, stamp, **amount):
        report = stamps.spend(stamp, {"spend": {"key": "llm", **amount}})
        self._call("Report", RICH, id=id, claim_token=token, **report)

    def claim_at_once(self, id, stamp):
        fields = {"filter": {"ids": [id]}, "lease": stamps.lease(stamp, 600), "request_id": stamp}
        return self._call("Claim", RICH, **fields).response.claim_token

    def start_what_must_run_out(self):
        self.start("silent", policy={"max_runtime": {"nanos": 1000}, "cancel_grace": duration(0.1)})
        policy = {"max_attempts": 2, "retry_delay": {"nanos": 1000}}
        self._lost_token = self.start("retried", seconds=2, job={}, policy=policy)
        machine = {"machine_up": {"cost_per_hour": "3600"}}
        spend = {"spend": {"key": "llm", "cost_usd": "1"}}
        self.report("retried", self._lost_token, "boot", machine, spend)

    def overrun(self):
        self._call("SetGroup", RICH, group_id="sweep", limits={"max_parallel": 1})
        limits = {"group_id": "sweep", "locks": ["disk"]}
        policy = {"budget_usd": "1", "cancel_grace": duration(600)}
        token = self.start("overrun", policy=policy, **limits)
        self.create("heir", **limits)
        self.report("overrun", token, "early checkpoint", {"checkpoint": {"string_value": "early"}})
        self.spend("overrun", token, "too much", add_usd="1")
        self.spend("overrun", token, "in flight", add_usd="1")
        rerun = self._call("Rerun", RICH, id="overrun", from_checkpoint=True).response.operation.id
        self.append("overrun", token, "traceback")
        self.report("overrun", token, "last checkpoint", {"checkpoint": {"string_value": "last"}})
        self.report("overrun", token, "refused", {"succeed": {}})
        self.read_output("overrun")
        self._call("Purge", RICH, filter={"ids": ["overrun"]})
        self._call("Get", RICH, id="overrun")
        self._call("Get", RICH, id="heir")
        self.claim_at_once("heir", "held up")
        self._call("SetGroup", RICH, group_id="sweep", limits={"paused": True})
        self._call("Report", RICH, id="overrun", claim_token=token, **stamps.release("release"))
        self.spend("overrun", token, "after the release", add_usd="1")
        self.append("overrun", token, "too late")
        self.claim_at_once("heir", "paused")
        self._call("SetGroup", RICH, group_id="sweep", limits={"paused": False})
        self.report("heir", self.claim("heir", "resumed"), "heir ends", {"succeed": {}})
        self.report(rerun, self.claim(rerun, "rerun"), "rerun ends", {"succeed": {}})
        self._call("GetGroup", RICH, group_id="sweep")

    def stalls(self):
        self.start("stuck", policy={"stall_timeout": {"nanos": 1000}, "cancel_grace": {}})
        policy = {"stall_timeout": duration(1), "cancel_grace": duration(600), "max_attempts": 2}
        token = self.start("hung", policy=policy | {"retry_delay": {}})
        self.append("hung", token, "sign of life")
        self.create("awaited", parent_id="hung")
        self.report("awaited", "", "awaited ends", {"succeed": {}})
        eventually(lambda: self._call("Get", RICH, id="hung").response.operation.attempt == 2)
        self.claim_at_once("hung", "too soon")
        self.report("hung", token, "saved", {"checkpoint": {"string_value": "saved"}})
        self._call("Report", RICH, id="hung", claim_token=token, **stamps.release("hung stops"))
        self.report("hung", self.claim("hung", "retry"), "hung ends", {"succeed": {}})

    def kept_lock(self):
        token = self.start("holder", locks=["left"])
        self.create("large", locks=["left", "right"])
        self.create("small", locks=["right"])
        self.claim_at_once("large", "large waits")
        self.claim_at_once("small", "small waits")
        self._call("Get", RICH, id="small")
        self.report("holder", token, "holder ends", {"succeed": {}})

    def late_spend(self):
        self.create("relayed")
        self.report("relayed", "", "relayed ends", {"succeed": {}})
        self.spend("relayed", "", "invoice", add_usd="0.5")
        token = self.claim("retried", "successor")
        self.spend("retried", self._lost_token, "lost pays", cost_usd="2")
        last = {"spend": {"key": "llm", "cost_usd": "4"}}
        self.report("retried", token, "retried ends", {"exit": {"exit_code": 0}}, last)
        self.spend("retried", self._lost_token, "lost pays again", cost_usd="3")
