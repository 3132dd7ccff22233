"""Brings an operation into each state that its kind can be in."""

from typing import NamedTuple

HOUR = {"seconds": 3600}
LEASE = {"worker": "w", "duration": HOUR}
KINDS = {
    "run": {"run": {}},
    "job": {"job": {}},
    "generation": {"generation": {"image_count": 3, "points_per_image": "2"}},
}
ASK = {"request_approval": {"key": "a", "prompt": "a"}}
START = {"start": {}}
MACHINE = {"machine_up": {"name": "m", "cost_per_hour": "2"}}
RETRY = {"fail": {"code": "flaky", "retryable": True}}


def image(index, **fields):
    return {"image": {"index": index, **fields}}


# An example of each update that is particular to one kind.
ONLY_FOR = {
    "run": [{"succeed": {}}, {"request_approval": {"key": "a"}}],
    "job": [{"launch": {}}, {"machine_up": {}}, {"machine_down": {}}, {"exit": {"exit_code": 0}}],
    "generation": [
        image(0),
        {"failed_image": {"index": 0, "failure": {"code": "a"}}},
        {"renew_link": {"index": 0}},
    ],
}


def foreign_updates(kind):
    others = (update for other in KINDS if other != kind for update in ONLY_FOR[other])
    return {name: content for update in others for name, content in update.items()}


class Situation(NamedTuple):
    kind: str
    state: str
    updates: tuple = ()
    claimed: bool = False
    cancelled: bool = False
    timed_out: bool = False

    def stage(self, api, id):
        """Gives the claim token, which may be a lost one, or none."""
        policy = {"max_attempts": 3, "retry_delay": HOUR, "cancel_grace": HOUR}
        if self.timed_out:
            policy["timeout"] = {"nanos": 1000}
        spec = {"id": id, "name": "a", "group_id": "a", "tags": {"a": "a"}, "policy": policy}
        lease = LEASE if self.claimed else None
        token = api.Create(spec=spec | KINDS[self.kind], lease=lease).claim_token
        if self.updates:
            api.report(id, *self.updates, claim_token=token)
        if self.cancelled:
            api.Cancel(id=id)
        api.get(id, wait_seconds=30 * self.timed_out)
        return token


SITUATIONS = [
    *(
        situation
        for kind in KINDS
        for situation in (
            Situation(kind, "QUEUED"),
            Situation(kind, "QUEUED", (RETRY,), claimed=True),
            Situation(kind, "RUNNING", (START,)),
            Situation(kind, "RUNNING", (START,), claimed=True),
            Situation(kind, "RUNNING", (START,), claimed=True, cancelled=True),
            Situation(kind, "FAILED", ({"fail": {"code": "broken"}},)),
            Situation(kind, "CANCELLED", cancelled=True),
            Situation(kind, "TIMED_OUT", timed_out=True),
        )
    ),
    Situation("run", "AWAITING_APPROVAL", (ASK,)),
    Situation("run", "AWAITING_APPROVAL", (ASK,), claimed=True),
    Situation("run", "SUCCEEDED", ({"succeed": {}},), claimed=True),
    Situation("job", "STARTING", ({"launch": {}},)),
    Situation("job", "STARTING", (MACHINE,), claimed=True),
    Situation("job", "RUNNING", (MACHINE, START)),
    Situation("job", "SUCCEEDED", (MACHINE, {"exit": {"exit_code": 0}})),
    Situation("generation", "RUNNING", (image(0), image(1))),
    Situation("generation", "SUCCEEDED", (image(0), image(1), image(2))),
]
