"""Workers that are listed because of raw calls, so that a test chooses each of their figures."""

import secrets


def listed_worker(api, name, places=0, *, active=0, waiting=0, draining=False, **filter):
    """Lists a worker that asks for `filter` and claims `active` of it. Returns its session's id."""
    session = {"id": secrets.token_hex(16), "places": places}
    lease = {"worker": name, "duration": {"seconds": 600}}
    answer = api.BatchClaim(filter=filter, lease=lease, session=session, max_count=active)
    assert len(answer.claims) == active
    if waiting or draining:
        api.RenewSession(session_id=session["id"], waiting=waiting, draining=draining)
    return session["id"]


# Each case has the workers, as arguments of `listed_worker`, and why they leave JOB queued.
JOB = {"name": "trian", "job": {}, "group_id": "sweep", "tags": {"gpu": "a100"}}
SHORTAGES = {
    "none": ([], "no worker is here"),
    "a typo": (
        [{"names": ["eval", "train"]}, {"names": ["x", "y", "z"]}],
        "no worker has asked for `trian`; those that are here take `train`, `eval`, `x` or 2 more",
    ),
    "a claim by id": (
        [{"ids": ["other"]}],
        "no worker is asking for work; those that are here do only their own work",
    ),
    "no names": (
        [{"kinds": ["KIND_RUN"], "account": "acme"}],
        "no worker has asked for such work; those that are here take any run of the account `acme`",
    ),
    "other labels": (
        [
            {"names": ["trian"], "kinds": ["KIND_RUN"], "tags": {"gpu": "h100"}},
            {"names": ["trian"], "group_id": "other", "roots_only": True},
            {"names": ["train"]},
        ],
        "workers take `trian` only in the group `other` or as a run and with the tag `gpu=h100`",
    ),
    "draining": (
        [{"places": 1, "draining": True}, {"names": ["train"]}],
        "the worker that takes it, `w0`, is draining",
    ),
    "others draining": (
        [{"places": 1, "draining": True, "names": ["train"]}],
        "no worker is asking for work; those that are here are draining",
    ),
    "busy": (
        [{"places": 2, "active": 2}, {"places": 1, "active": 2, "waiting": 1}],
        "the 2 workers that take it are busy, with 3 of 3 places in use",
    ),
}


def arrange_shortage(api, case, id="job"):
    """Queues JOB behind the workers of a case, and returns why it does not start."""
    workers, reason = SHORTAGES[case]
    for number, worker in enumerate(workers):
        for _ in range(worker.get("active", 0)):
            api.create()
        listed_worker(api, f"w{number}", **worker)
    api.create(id, **JOB)
    return reason
