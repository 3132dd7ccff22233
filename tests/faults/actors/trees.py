"""Those who grow trees of work, and those who cancel and watch them meanwhile."""

import time

from runwatch.v1 import operation_pb2 as pb
from tests.faults import stamps
from tests.faults.actors import accounts, work

_SCOPES = [work.RICH, work.RICH, work.FREE, work.FREE, work.POOR]
_DEEPEST = 6
# The server cancels, or fails at a budget, about 200 descendants in one commit.
_WIDE_BATCHES, _WIDE_BATCH = 4, 110


def grow(caller):
    """Does most of a tree's work itself, with and without claims, and leaves some to workers."""
    tree = _Tree(caller, caller.random.choice(_SCOPES))
    if not tree.plant():
        return
    steps = [*[tree.report] * 7, *[tree.add] * 3, *[tree.claim, tree.read] * 2]
    steps += [tree.succeed, tree.spend, tree.rerun, tree.purge]
    for step in caller.random.choices(steps, k=caller.random.randint(8, 30)):
        caller.move()
        step()
        time.sleep(0.02)
        if tree.is_over:
            break
    # A tree that is left has unfinished work, which outlasts its ancestors' retention.
    tree.succeed(tree.root)
    if caller.chance(0.85):
        tree.stop()
        tree.add()
        tree.rerun()
    tree.spend()
    tree.read()


def grow_wide(caller):
    """Stops a tree that takes several slices, and races them to its last descendants."""
    tree = _Tree(caller, caller.random.choice([work.RICH, work.FREE]))
    if not (last := tree.plant_wide()):
        return
    match caller.random.choice(["cancel", "cancel finished", "fail", "budget"]):
        case "cancel":
            tree.stop()
        case "cancel finished":
            tree.succeed(tree.root)
            tree.stop()
        case "fail":
            tree.send(tree.root, stamps.report, {"fail": {"code": "gave_up"}})
        case "budget":
            tree.send(last, stamps.spend, {"spend": {"key": "a", "add_usd": "1"}})
    caller.move()
    for step in caller.random.sample([lambda: tree.add(last), lambda: tree.claim(last)], 2):
        step()
    caller.call("Get", tree.scope, id=tree.root, wait_for_tree=True, wait_seconds=2)
    time.sleep(20)


def prune(caller):
    """Cancels at any level, finished work too."""
    time.sleep(0.5)
    scope = caller.random.choice(_SCOPES)
    found = caller.newest(scope, 10, names=[work.BRANCH, work.QUEUED, work.LIMITED])
    if children := [operation for operation in found if operation.parent_id]:
        child = caller.random.choice(children)
        id = caller.random.choice([child.id, child.parent_id, child.parent_id, child.root_id])
        caller.call("Cancel", scope, id=id, reason=caller.unique(), on_behalf_of="ann")


def watch(caller):
    time.sleep(0.3)
    scope = caller.random.choice(_SCOPES)
    for operation in caller.newest(scope, 1, names=[work.BRANCH]):
        # A parent may get another child after all that it has are done.
        by_root = {"filter": {"root_id": operation.root_id or operation.id}, "until_done": True}
        by_parent = {"filter": {"parent_id": operation.parent_id or operation.id}}
        caller.move()
        list(caller.stream("Watch", scope, 2, **caller.random.choice([by_root, by_parent])))


class _Tree:
    def __init__(self, caller, scope):
        self._caller, self._random, self.scope = caller, caller.random, scope
        self.root = caller.unique()
        self._groups = [f"{self.root}-{letter}" for letter in "ab"]
        # By id, the level of all that it has created, and the work that it does itself.
        self._levels, self._tasks = {}, {}
        self._rerun = set()

    @property
    def is_over(self):
        return all(task.state >= pb.STATE_SUCCEEDED for task in self._tasks.values())

    def plant(self):
        for group in self._groups:
            if self._caller.chance(0.4):
                limits = {"budget_usd": self._budget(), "max_parallel": self._random.randint(1, 3)}
                self._call("SetGroup", group_id=group, limits=limits)
        specs = [self._new_spec("") | {"id": self.root, "name": work.BRANCH}]
        if self.scope is accounts.SCOPE and self._caller.chance(0.7):
            # The whole tree inherits this account, so parents and children share its few slots.
            specs[0]["account"] = self.root
            accounts.set_limit(self._caller, self.root, self._random.randint(1, 3))
        self._levels[self.root] = 1
        return self._create(specs + self._new_children(self._random.randint(0, 7)))

    def plant_wide(self):
        """Returns the id of its last descendant. Nobody works on it, so only a sweep ends it."""
        middle, top = self._caller.unique(), {"group_id": self._groups[0]}
        top["policy"] = {"budget_usd": "1", "cancel_grace": work.duration(0.1)}
        self._levels = {self.root: 1, middle: 2}
        specs = [top | {"id": self.root}, {"id": middle, "parent_id": self.root}]
        for _ in range(_WIDE_BATCHES):
            parents = self._random.choices([self.root, middle], k=_WIDE_BATCH)
            specs += [{"id": self._caller.unique(), "parent_id": id} for id in parents]
            if not self._create([spec | {"name": work.LEAF} for spec in specs]):
                return None
            last, specs = specs[-1]["id"], []
        self._levels[last] = 3
        return last

    def add(self, parent=None):
        self._create(self._new_children(self._random.choice([1, 1, 3]), parent))

    def claim(self, id=None):
        stamp, where = self._caller.unique(), [{"root_id": self.root}, {"parent_id": self._any()}]
        filter = {"ids": [id]} if id else self._random.choice(where) | {"names": [work.BRANCH]}
        claim = self._call("Claim", filter=filter, lease=stamps.lease(stamp, 2), request_id=stamp)
        if claim and claim.claim_token:
            task = work.Task.of(self._random, claim.operation, claim.claim_token)
            self._tasks[task.id] = task

    def report(self):
        """Several reports in one commit may each reach a budget, or end the next one's parent."""
        unfinished = [task for task in self._tasks.values() if task.state < pb.STATE_SUCCEEDED]
        tasks = self._random.sample(unfinished, min(len(unfinished), self._random.randint(1, 4)))
        if not tasks:
            return
        reports = [task.next_report(self._random, self._caller.unique()) for task in tasks]
        outcomes = self._call("BatchReport", reports=reports).outcomes
        for task, outcome in zip(tasks, outcomes, strict=True):
            task.state = pb.STATE_FAILED if outcome.code else outcome.state
            task.cancel_requested = outcome.cancel_requested

    def succeed(self, id=None):
        id = id or self._random.choice([self.root, *self._tasks])
        kind = self._tasks[id].kind if id in self._tasks else pb.KIND_RUN
        if kind != pb.KIND_GENERATION:
            ending = {"exit": {"exit_code": 0}} if kind == pb.KIND_JOB else {"succeed": {}}
            self.send(id, stamps.report, ending)

    def spend(self):
        """It comes late if the work has ended."""
        self.send(self._any(), stamps.spend, work.new_spend(self._random))

    def send(self, id, stamped, update):
        token = self._tasks[id].claim_token if id in self._tasks else ""
        self._call("Report", id=id, claim_token=token, **stamped(self._caller.unique(), update))

    def rerun(self):
        """Each is rerun once at most, since a purge of its rerun would allow another."""
        ended = self._call("List", filter={"root_id": self.root, "done": True}, page_size=3)
        children = {operation.id for operation in ended.operations if operation.parent_id}
        for id in sorted(children - self._rerun)[:1]:
            self._rerun.add(id)
            rerun = self._call("Rerun", id=id, request_id=self._caller.unique())
            if rerun and rerun.operation.name == work.BRANCH and not rerun.operation.parent_id:
                self._call("Cancel", id=rerun.operation.id)

    def read(self):
        match self._random.choice(["Get", "Get", "GetGroup", "List", "ListEvents", "ListAccounts"]):
            case "ListAccounts":
                self._call("ListAccounts", accounts=[self.root])
            case "GetGroup":
                self._call("GetGroup", group_id=self._random.choice(self._groups))
            case "List":
                filter = self._random.choice([{"root_id": self.root}, {"parent_id": self._any()}])
                self._caller.list_all(self.scope, filter=filter, page_size=5)
            case method:
                self._call(method, id=self._random.choice([self.root, self._any()]))

    def purge(self):
        id = self._any()
        filters = [{"ids": [id]}, {"parent_id": id}, {"root_id": self.root}]
        self._call("Purge", filter=self._random.choice(filters))
        self._call("BatchGet", ids=list(self._levels))

    def stop(self):
        reason = self._caller.unique()
        if self._caller.chance(0.4):
            self._call("CancelGroup", group_id=self._groups[0], reason=reason)
            self.claim()
        self._call("Cancel", id=self.root, reason=reason)

    def _create(self, specs):
        stamp = self._caller.unique()
        specs = [stamps.on_spec(spec, stamp, place) for place, spec in enumerate(specs)]
        if len(specs) == 1:
            answer = self._call("Create", spec=specs[0], request_id=stamp)
        else:
            answer = self._call("BatchCreate", specs=specs, request_id=stamp)
        if answer is None:
            for spec in specs:
                self._levels.pop(spec["id"], None)
        elif ids := [spec["id"] for spec in specs if spec["name"] == work.BRANCH]:
            for operation in self._call("BatchGet", ids=ids).operations:
                self._tasks[operation.id] = work.Task.of(self._random, operation)
        return answer is not None

    def _new_children(self, count, parent=None):
        """Each may be the parent of the next."""
        specs = []
        for _ in range(count):
            above = parent or self._random.choice(
                [id for id, level in self._levels.items() if level < _DEEPEST]
            )
            specs.append(spec := self._new_spec(above))
            self._levels[spec["id"]] = self._levels[above] + 1
        return specs

    def _new_spec(self, parent):
        random, chance = self._random, self._caller.chance
        name = work.QUEUED if chance(0.15) else work.BRANCH
        spec = work.new_child(random, name, self.scope, parent) | {"id": self._caller.unique()}
        if chance(0.3 if parent else 0.6):
            spec["group_id"] = random.choice(self._groups) if parent else self._groups[0]
        if chance(0.25 if parent else 0.5):
            spec["policy"]["budget_usd"] = self._budget()
        if name == work.BRANCH and chance(0.2):
            spec["tags"] |= {"runwatch.scheduler": "soak", "team": self.root}
        return spec

    def _budget(self):
        """About what a few spends cost, or a machine in a second."""
        return work.decimal(self._random.randrange(4 * 10**7), 9)

    def _any(self):
        return self._random.choice(list(self._levels))

    def _call(self, method, **fields):
        return self._caller.call(method, self.scope, **fields).response
