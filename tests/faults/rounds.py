"""One round: a new database, work under faults, a calm, a last crash, and the final reads."""

import subprocess
import time
import traceback
from random import Random

from tests.faults import archive, history, injection, stamps
from tests.faults.actors import work
from tests.faults.actors.callers import list_all
from tests.faults.caller import Caller
from tests.faults.cluster import Cluster

# Far beyond the longest lease, plus the 5 s that a server adds after an outage.
_PATIENCE = 30
_EVERYWHERE = [{"workspace": workspace, "environment": "*"} for workspace in work.WORKSPACES]


def play(backend, folder, seed, seconds):
    """Leaves the round's history in the folder."""
    with Cluster(backend, folder, seed) as cluster:
        cluster.start()
        caller = Caller(cluster.connect("harness"), "harness", Random(seed), _PATIENCE)
        # Before any work, so that every task in these scopes is metered.
        for scope, points in [(work.RICH, "999999999.999999")] * 10 + [(work.POOR, "50")]:
            caller.call("Grant", scope, points=points, request_id=caller.unique())
        for actors in (*cluster.workers, cluster.callers):
            actors.start()
        faults = []
        try:
            injection.inject(cluster, backend, seconds, faults)
        except (AssertionError, subprocess.TimeoutExpired):
            # That fails the round. Its history is still worth judging, and may hold the cause.
            (folder / "harness.log").write_text(traceback.format_exc())
            for server in cluster.servers:
                server.kill()
                server.start()
        for actors in (*cluster.workers, cluster.callers):
            actors.kill()
        finish(cluster, caller, faults)


def finish(cluster, caller, faults):
    calm_at = history.now()
    # It queues behind any commit that is under way, so the reads that follow see that too.
    caller.call("Cancel", work.FREE, id="nothing")
    _wait_for_timers(caller)
    settled_at = history.now()
    _watch_one_ending_everywhere(caller, len(cluster.servers))

    for server in cluster.servers:
        server.kill()
    if cluster.postgres:
        cluster.postgres.stop(crash=True)
        cluster.postgres.start()
    restarted_at = history.now()
    cluster.servers[0].start()
    for scope in work.SCOPES:
        list_all(caller, scope, page_size=1000)
        caller.call("GetBalance", scope)
    cluster.servers[0].kill()
    history.save_outcome(
        cluster.folder,
        archive.read_log(cluster.db),
        faults=faults,
        keep_events=cluster.keep_events * history.SECOND,
        keep_operations=cluster.keep_operations * history.SECOND,
        calm_at=calm_at,
        settled_at=settled_at,
        restarted_at=restarted_at,
    )


def _wait_for_timers(caller):
    """By reads alone, since a write would fire an operation's timers for it."""
    give_up_at = time.monotonic() + _PATIENCE
    while time.monotonic() < give_up_at and any(
        operation.HasField("holder") or operation.cancel_requested
        for scope in _EVERYWHERE
        for operation in list_all(caller, scope, filter={"done": False})
    ):
        time.sleep(0.5)


def _watch_one_ending_everywhere(caller, servers):
    """Shows that the faults have left no replica deaf to the others' writes."""
    for server in range(servers):
        stamp, caller.server = caller.unique(), server
        caller.call(
            "Create", work.FREE, spec=stamps.on_spec({"id": stamp}, stamp), request_id=stamp
        )
        caller.server = server
        watch = caller.watch(work.FREE, _PATIENCE, filter={"ids": [stamp]}, until_done=True)
        next(watch)
        caller.move()
        caller.call("Cancel", work.FREE, id=stamp)
        list(watch)
