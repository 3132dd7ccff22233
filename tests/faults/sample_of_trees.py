"""The script of the sample in which work has children."""

from tests.faults import stamps
from tests.faults.actors.work import FREE, RICH
from tests.faults.script import Script

_NO_GRACE = {"cancel_grace": {}}
_MACHINE = {"machine_up": {"cost_per_hour": "37"}}


class Trees(Script):
    def totals(self):
        self._call("Grant", RICH, account="ann", points="10", request_id="grant")
        tags = {"colour": "red", "runwatch.scheduler": "celery"}
        token = self.start("top", name="research", group_id="pipeline", account="ann", tags=tags)
        self.create("middle", name="fetch", parent_id="top", group_id="pipeline")
        self.create("picture", parent_id="middle", generation={"points_per_image": "2"})
        self.report("picture", "", "drawn", {"spend": {"add_usd": "1"}}, {"image": {"index": 0}})
        self._call(
            "Report", RICH, id="picture", **stamps.spend("late", {"spend": {"add_usd": "2"}})
        )
        self._call("Purge", RICH, filter={"ids": ["picture"]})
        self.report("top", token, "top ends", {"succeed": {}})
        self._call("Purge", RICH, filter={"ids": ["top"]})
        self._call("Get", RICH, id="top")
        self._call("ListEvents", RICH, id="top")
        self._call("GetGroup", RICH, group_id="pipeline")
        self._call("List", RICH, filter={"parent_id": "top"})
        self.watch(filter={"root_id": "top"})
        self.create("stranger", FREE, parent_id="middle")
        self.report("middle", "", "middle ends", {"succeed": {}})

    def cancels(self):
        token = self.start("stopped")
        self.create("branch", parent_id="stopped")
        self.create("flaky", parent_id="stopped")
        self.report("flaky", "", "flaky ends", {"fail": {"code": "flaky"}})
        self._call("Rerun", RICH, id="flaky", request_id="rerun")
        self.create("twig", parent_id="branch")
        self._call("Cancel", RICH, id="stopped", reason="wrong site", on_behalf_of="ann")
        self.create("refused", parent_id="stopped")
        self._call("Rerun", RICH, id="branch", request_id="rerun with no parent")
        self.report("stopped", token, "stopped ends", {"cancelled": {}})
        for id, ending in (("failed", {"fail": {"code": "broken"}}), ("finished", {"succeed": {}})):
            self.create(id)
            self.create(f"of-{id}", parent_id=id)
            self.report(id, "", f"{id} ends", ending)
        self._call("Cancel", RICH, id="finished")
        self._call("Cancel", RICH, id="twig")

    def budget_of_a_tree(self):
        """The outer budget would be reached a moment later, if the inner one stopped nothing."""
        self.create("outer", policy={"budget_usd": "0.000501"})
        self.create("inner", parent_id="outer", policy={"budget_usd": "0.0005"})
        self.create("idle", parent_id="inner")
        token = self.start("burning", parent_id="inner", job={}, policy=_NO_GRACE)
        self.report("inner", "", "inner ends", {"succeed": {}})
        self.report("burning", token, "burning starts", _MACHINE)
        self._call("Get", RICH, id="inner", wait_for_tree=True, wait_seconds=30)
        self.report("outer", "", "outer ends", {"succeed": {}})

    def budget_of_a_group(self):
        self._call("SetGroup", RICH, group_id="capped", limits={"budget_usd": "0.0005"})
        self.create("member", group_id="capped")
        self.create("starved", parent_id="member")
        token = self.start("costly", parent_id="member", job={}, policy=_NO_GRACE)
        self.report("costly", token, "costly starts", _MACHINE)
        self._call("Get", RICH, id="costly", wait_seconds=30)
        self._call("Get", RICH, id="starved")
        self.report("member", "", "member ends", {"succeed": {}})
        self._call("CancelGroup", RICH, group_id="capped")

    def forgotten_group(self):
        self.create("former", group_id="reused")
        self.report("former", "", "former ends", {"spend": {"add_usd": "1"}}, {"succeed": {}})
        self._call("Purge", RICH, filter={"ids": ["former"]})
        self.create("newcomer", group_id="reused")
        self._call("GetGroup", RICH, group_id="reused")

    def slots_of_accounts(self):
        self._call("SetAccount", RICH, account="*", max_parallel=1)
        self._call("SetAccount", RICH, account="cy", max_parallel=2)
        tokens = {id: self.start(id, account="cy") for id in ("cy-first", "cy-second")}
        self.create("cy-third", account="cy")
        lease = stamps.lease("cy is full", 600)
        self._call("Claim", RICH, filter={"account": "cy"}, lease=lease, request_id="cy is full")
        self._call("Get", RICH, id="cy-third")
        tokens["dee-parent"] = self.start("dee-parent", account="dee")
        child = self.start("dee-child", parent_id="dee-parent")
        self._call("ListAccounts", RICH, accounts=["dee"])
        self.report("dee-child", child, "dee-child ends", {"succeed": {}})
        self._call("ListAccounts", RICH, accounts=["dee"])
        for id, token in tokens.items():
            self.report(id, token, f"{id} ends", {"succeed": {}})
