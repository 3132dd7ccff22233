"""The work that is ordered, and what is reported about it."""

from dataclasses import dataclass

from runwatch.v1 import operation_pb2 as pb
from tests.faults import stamps

# The first has more points than a float can count, the second is not metered, and the third
# keeps running out.
RICH = {"workspace": "acme", "environment": "main"}
FREE = {"workspace": "acme", "environment": "test"}
POOR = {"workspace": "globex", "environment": "main"}
SCOPES = [RICH, FREE, POOR]
WORKSPACES = ["acme", "globex"]
# Workers claim the first two; the others are done by whoever creates them.
QUEUED, LIMITED, TRACKED, RELAYED = "queued", "limited", "tracked", "relayed"
OVERRUN, BRANCH, LEAF = "overrun", "branch", "leaf"
# Each metered scope has these balances, of which the first is its own.
ACCOUNTS = ["", "ann", "auth0|bob"]
LOCKS = ["volume:a", "volume:b", "volume:c"]
# Each scope has this group, which lets few run, so that work must wait for its turn.
CROWDED = "crowded"
STREAMS = ["stdout", "stderr"]


def duration(seconds):
    return {"seconds": int(seconds), "nanos": int(seconds % 1 * 1e9)}


def timestamp(micros):
    return {"seconds": micros // 10**6, "nanos": micros % 10**6 * 1000}


def decimal(units, places):
    return f"{units // 10**places}.{units % 10**places:0{places}d}"


def new_limits(random):
    """The part of a spec by which it competes with other work."""
    locks = random.sample(LOCKS, random.choice([0, 0, 1, 2]))
    return {"locks": locks, "priority": random.randint(-1, 5)}


def new_output(random):
    """Chunks and points."""
    texts = ["a line\n", "half a ", "naïve ✓\n", "x" * 2000]
    chunks = [
        {"stream": random.choice(STREAMS), "text": f"{random.randrange(1000)} {text}"}
        for text in random.sample(texts, random.randint(0, 3))
    ]
    points = [
        {"name": "loss", "step": random.randrange(1000), "value": random.random()}
        for _ in range(random.choice([0, 0, 1, 5]))
    ]
    return chunks, points


def new_spend(random):
    amount = {random.choice(["cost_usd", "add_usd"]): decimal(random.randrange(10**16), 18)}
    return {"spend": {"key": random.choice("ab"), **amount}}


def new_spec(random, name, scope):
    policy = {
        "max_attempts": random.randint(1, 4),
        "retry_delay": duration(0.05),
        "cancel_grace": duration(random.choice([0, 0.1, 0.1, 1, 1, 1])),
    }
    # Short enough for the timer to race the worker.
    if random.random() < 0.1:
        limit = random.choice(["timeout", "max_runtime", "capacity_wait"])
        policy[limit] = duration(random.uniform(0.05, 2))
    if random.random() < 0.1:
        policy["stall_timeout"] = duration(random.uniform(0.02, 0.5))
    if random.random() < 0.05:
        policy["budget_usd"] = "0.02"
    spec = {"name": name, "policy": policy, "tags": {"colour": random.choice(["red", "blue"])}}
    if scope != FREE:
        spec["account"] = random.choice(ACCOUNTS)
    # Extra jobs make it likelier that a running machine is what reaches a group's budget.
    match random.choice(["run", "job", "generation", *["job"] * 2 * (name in (LIMITED, BRANCH))]):
        case "run" if name == QUEUED and random.random() < 0.2:
            return spec | {"run": {"approval": _question(random, "before")}}
        case "generation":
            price = decimal(random.randint(1_000_000, 3_000_000), 6)
            order = {"image_count": random.randint(1, 4), "points_per_image": price}
            return spec | {"generation": order}
        case kind:
            return spec | {kind: {}, "input": {"number_value": random.randrange(1000)}}


def new_child(random, name, scope, parent_id):
    """Half of them leave their colour to their parent, as some do their account."""
    spec = new_spec(random, name, scope) | {"parent_id": parent_id}
    return spec | {"tags": {}} if random.random() < 0.5 else spec


@dataclass
class Task:
    """An operation in the hands of a worker or a relay."""

    id: str
    scope: dict
    claim_token: str
    kind: int
    state: int
    images: list[int]
    steps_left: int
    ignores_cancel: bool
    group_id: str
    # It is at the top of its tree, or just below that.
    is_near_the_top: bool
    cancel_requested: bool = False

    @classmethod
    def of(cls, random, operation, claim_token=""):
        scope = {"workspace": operation.scope.workspace, "environment": operation.scope.environment}
        count = operation.generation.spec.image_count
        return cls(
            operation.id,
            scope,
            claim_token,
            operation.kind,
            operation.state,
            # After a retry, some of these are settled already.
            images=random.sample(range(count), count),
            steps_left=random.randint(1, 10),
            ignores_cancel=random.random() < 0.4,
            group_id=operation.group_id,
            is_near_the_top=operation.parent_id == operation.root_id,
        )

    @property
    def address(self):
        return {"id": self.id, "scope": self.scope, "claim_token": self.claim_token}

    def next_report(self, random, request_id):
        updates = self._next_updates(random)
        # A relay's progress is ignored after the ending, so that cannot stamp its spend.
        if "spend" in updates[0] and (not self.claim_token or random.random() < 0.5):
            return self.address | stamps.spend(request_id, *updates)
        if self.claim_token and random.random() < 0.05:
            # It may follow the ending, or the update that gives the claim up.
            updates.append(new_spend(random))
        return self.address | stamps.report(request_id, *updates)

    def _next_updates(self, random):
        self.steps_left -= 1
        if self.cancel_requested and random.random() < 0.7:
            return [{"cancelled": {}}]
        if self.state == pb.STATE_AWAITING_APPROVAL:
            return [{"progress": {"message": "waiting"}}]
        luck = random.random()
        if luck < 0.03:
            return [{"fail": {"code": "flaky", "retryable": luck < 0.025}}]
        if luck < 0.04:
            return [{"requeue": {"reason": pb.QUEUE_REASON_VOLUME_BUSY}}]
        if luck < 0.25:
            return [new_spend(random)]
        if self.kind == pb.KIND_JOB and (self.state != pb.STATE_RUNNING or luck < 0.35):
            rate = decimal(random.randrange(10**11), 9)
            return [{"machine_up": {"name": "gpu", "cost_per_hour": rate}}, {"start": {}}]
        if self.kind == pb.KIND_RUN and luck < 0.29:
            return [{"request_approval": _question(random, f"step{self.steps_left}")}]
        if self.steps_left >= len(self.images) + 1:
            checkpoint = {"number_value": self.steps_left}
            return [{"progress": {"current": self.steps_left}}, {"checkpoint": checkpoint}]
        return [self._towards_the_end(random)]

    def _towards_the_end(self, random):
        result = {"number_value": random.randrange(1000)}
        if self.kind == pb.KIND_RUN:
            return {"succeed": {"result": result}}
        if self.kind == pb.KIND_JOB:
            return {"exit": {"exit_code": random.choice([0, 0, 0, 137]), "result": result}}
        if not self.images:
            # A restore or a failover has undone some of its reports.
            return {"fail": {"code": "forgotten"}}
        index = self.images.pop()
        if random.random() < 0.2:
            return {"failed_image": {"index": index, "failure": {"code": "blurred"}}}
        points = random.choice(["", decimal(random.randrange(1_000_000), 6)])
        return {"image": {"index": index, "url": "image", "points": points}}


def _question(random, key):
    return {"key": key, "prompt": "Go on?", "timeout": duration(random.choice([0.2, 5]))}
