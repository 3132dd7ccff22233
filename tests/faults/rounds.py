"""One round: a new database, work under faults, a calm, a last crash, and the final reads."""

import functools
import subprocess
import time
import traceback
from random import Random

from runwatch.v1 import operation_pb2 as pb
from tests.faults import archive, history, injection, kinds, stamps
from tests.faults.actors import accounts, purges, sessions, work
from tests.faults.caller import Caller
from tests.faults.checker.answers import scope_of, stops_its_tree
from tests.faults.cluster import Cluster

# Far beyond the longest lease, plus the 5 s that a server adds after an outage.
_PATIENCE = 30
_EVERYWHERE = [{"workspace": workspace, "environment": "*"} for workspace in work.WORKSPACES]
_UNFINISHED = {"done": False}
_GROUPINGS = [
    [],
    ["name", "kind"],
    ["group"],
    ["root_name"],
    ["workspace", "account"],
    ["spend_key", "tag:colour"],
    ["day", "month", "account"],
]


def play(backend, folder, seed, options):
    """Leaves the round's history in the folder."""
    tracks = kinds.tracks(backend, options.kinds)
    with Cluster(backend, folder, seed, options.quick) as cluster:
        cluster.start(steps_clock=any("clock" in kind.__name__ for kind in tracks[0]))
        caller = Caller(cluster.connect("harness"), "harness", Random(seed), _PATIENCE)
        _prepare(caller)
        cluster.endpoint.subscribe(caller)
        for actors in cluster.actors:
            actors.start()
        faults = []
        try:
            injection.inject(cluster, tracks, options.round, faults)
        except (AssertionError, subprocess.TimeoutExpired):
            # That fails the round. Its history is still worth judging, and may hold the cause.
            (folder / "harness.log").write_text(traceback.format_exc())
            for server in cluster.servers:
                server.kill()
                server.start()
        cluster.waits.stop()
        for actors in cluster.actors:
            actors.kill()
        # On a busy machine, the actors may not have got to the end of one of each.
        purges.erase_a_customer(caller)
        sessions.lose_answers(caller)
        finish(cluster, caller, faults)


def finish(cluster, caller, faults):
    calm_at = history.now()
    # It queues behind any commit that is under way, so the reads that follow see that too.
    caller.call("Cancel", work.FREE, id="nothing")
    _wait_until_cancels_have_gone_down(caller)
    _wait_until_none(caller, lambda it: it.holder.worker or it.cancel_requested or it.reserved_by)
    # A stalled attempt winds down while its retry is queued.
    stopping = [pb.STATE_QUEUED, pb.STATE_FAILED, pb.STATE_TIMED_OUT, pb.STATE_CANCELLED]
    _wait_until_none(caller, lambda it: it.HasField("winding_down_until"), {"states": stopping})
    settled_at = history.now()
    _watch_one_ending_everywhere(caller, len(cluster.servers))

    for server in cluster.servers:
        server.kill()
    if cluster.hosts:
        cluster.hosts.restart(crash=True)
    restarted_at = history.now()
    cluster.servers[0].start()
    caller.server = 0
    for scope in work.SCOPES:
        caller.list_all(scope, page_size=1000)
    _end_all_work(caller)
    cluster.endpoint.wait_for_all(caller, _PATIENCE)
    _read_the_books(caller, cluster.clock_leads)
    cluster.servers[0].kill()
    history.save_outcome(
        cluster.folder,
        stored=archive.read(cluster.db),
        posts=list(cluster.endpoint.posts),
        faults=faults,
        recoveries=cluster.recoveries,
        clock_leads=cluster.clock_leads,
        keep_events=cluster.keep_events * history.SECOND,
        keep_operations=cluster.keep_operations * history.SECOND,
        calm_at=calm_at,
        settled_at=settled_at,
        restarted_at=restarted_at,
    )


def _prepare(caller):
    """Before any work, so that every task in the two scopes is metered."""
    plenty = [(work.RICH, "", f"999999999.99999{digit}") for digit in range(10)]
    plenty += [(work.RICH, account, "1000000") for account in work.ACCOUNTS]
    for scope, account, points in [*plenty, (work.POOR, "", "50")]:
        caller.call("Grant", scope, account=account, points=points, request_id=caller.unique())
    for scope in work.SCOPES:
        caller.call("SetGroup", scope, group_id=work.CROWDED, limits={"max_parallel": 2})
    accounts.set_limit(caller, "*", 2)


def _list(caller, filter):
    return [
        it for scope in _EVERYWHERE for it in caller.list_all(scope, page_size=500, filter=filter)
    ]


def _wait_until_none(caller, is_pending, filter=_UNFINISHED):
    """By reads alone, since a write would fire an operation's timers for it."""
    give_up_at = time.monotonic() + _PATIENCE
    while time.monotonic() < give_up_at and any(map(is_pending, _list(caller, filter))):
        time.sleep(0.2)


def _wait_until_cancels_have_gone_down(caller):
    def is_owed_a_cancel(operation):
        if not operation.parent_id or operation.cancel_requested:
            return False
        return is_stopped(*scope_of(operation), operation.parent_id)

    @functools.cache
    def is_stopped(workspace, environment, id):
        found, _ = caller.call("Get", {"workspace": workspace, "environment": environment}, id=id)
        return found is not None and stops_its_tree(found.operation)

    _wait_until_none(caller, is_owed_a_cancel)


def _watch_one_ending_everywhere(caller, servers):
    """Shows that the faults have left no replica deaf to the others' writes."""
    for server in range(servers):
        stamp, caller.server = caller.unique(), server
        caller.call(
            "Create", work.FREE, spec=stamps.on_spec({"id": stamp}, stamp), request_id=stamp
        )
        caller.server = server
        watch = caller.stream(
            "Watch", work.FREE, _PATIENCE, filter={"ids": [stamp]}, until_done=True
        )
        next(watch)
        caller.move()
        caller.call("Cancel", work.FREE, id=stamp)
        list(watch)


def _end_all_work(caller):
    """Claims all that can be claimed, which shows a slot or a lock that has leaked.

    The rest is ended too, so that usage stands still.
    """
    for scope in _EVERYWHERE:
        while claims := _claim_all(caller, scope):
            tasks = [work.Task.of(caller.random, it.operation, it.claim_token) for it in claims]
            _end(caller, scope, [task.address for task in tasks])
    for scope in work.SCOPES:
        left = caller.list_all(scope, filter={"done": False})
        for group_id in {operation.group_id for operation in left} - {""}:
            caller.call("CancelGroup", scope, group_id=group_id)
        for id in (operation.id for operation in left if not operation.group_id):
            caller.call("Cancel", scope, id=id)
    _wait_until_none(caller, lambda _: True)


def _claim_all(caller, scope):
    stamp = caller.unique()
    fields = {"lease": stamps.lease(stamp, _PATIENCE), "max_count": 1000, "request_id": stamp}
    return caller.call("BatchClaim", scope, **fields).response.claims


def _end(caller, scope, addresses):
    reports = [address | stamps.report(caller.unique(), {"cancelled": {}}) for address in addresses]
    caller.call("BatchReport", scope, reports=reports)


def _read_the_books(caller, clock_leads):
    for scope in work.SCOPES:
        caller.call("GetGroup", scope, group_id=work.CROWDED)
        list(caller.pages("ListAccounts", scope, page_size=1000))
        for page in caller.pages("ListBalances", scope):
            for account in (balance.account for balance in page.balances):
                caller.call("GetBalance", scope, account=account)
                list(caller.pages("ListEntries", scope, account=account, page_size=1000))
    for scope in (work.RICH, *_EVERYWHERE):
        for words in _GROUPINGS:
            caller.call("GetUsage", scope, group_by=words, time_zone="Asia/Kolkata")
        # For each setting of the clock, all that accrued while the clock was so.
        for lead in {lead for _, lead in clock_leads}:
            wall, half = history.now() + lead, history.SMALLEST_STEP // 2
            period = {"start": work.timestamp(wall - half), "end": work.timestamp(wall + half)}
            caller.call("GetUsage", scope, group_by=["kind"], **period)
