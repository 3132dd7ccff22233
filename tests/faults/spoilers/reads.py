"""Spoils what is stored, read and watched."""

from runwatch.v1 import operation_pb2 as pb
from tests.faults import history
from tests.faults.spoilers.tools import append, breaks, call, calls, refuse, story


def resumed(recorded):
    return call(recorded, "Watch", after_revision=2)


def cut_snapshot_of_endings(recorded, revision):
    """Makes it a snapshot as of that revision, whose rows were read much later."""
    watch = call(recorded, "Watch", endings_only=True)
    del watch.responses[1:]
    watch.response.revision = revision


@breaks("Durable", "acme/main/abandoned")
def an_answered_write_is_lost(recorded):
    del recorded.log[story(recorded, "abandoned")[1].revision - 1 :]


@breaks("Durable", "acme/main/job")
def a_caller_saw_what_was_never_committed(recorded):
    call(recorded, "Report", request_id="up").response.operation.progress.current = 1


@breaks("Durable", "acme/main/job")
def a_refused_write_took_effect(recorded):
    refuse(call(recorded, "Report", request_id="up"), "WRONG_STATE")


@breaks("Durable", "acme/main/job", "was refused")
def a_write_that_was_refused_as_overloaded_took_effect(recorded):
    refuse(call(recorded, "Report", request_id="up"), "OVERLOADED")


@breaks("Durable", "acme/main/abandoned", "the log goes from")
def a_plain_restart_makes_revisions_jump(recorded):
    for event in recorded.log[story(recorded, "abandoned")[0].revision - 1 :]:
        event.revision += 10**9


@breaks("Durable", "acme/main/waiting")
def a_row_is_gone_after_the_restart(recorded):
    listed = calls(recorded, "List", page_size=1000)[-3].response.operations
    listed.remove(next(operation for operation in listed if operation.id == "waiting"))


@breaks("Durable", "acme/main/asking")
def a_group_cancel_misses_one(recorded):
    operation = story(recorded, "asking")[-1].operation
    operation.done = operation.cancel_requested = False


@breaks("Fresh", "acme/main/job")
def a_read_gives_the_past(recorded):
    answer = call(recorded, "Get", id="job").response
    answer.operation.CopyFrom(story(recorded, "job")[0].operation)


@breaks("Fresh", "acme/main/job")
def a_read_finds_nothing(recorded):
    refuse(call(recorded, "Get", id="job"), "NOT_FOUND")


@breaks("Fresh", "acme/main/asking")
def a_list_leaves_one_out(recorded):
    del call(recorded, "List").response.operations[:]


@breaks("Fresh", "acme/main")
def a_watch_is_synced_too_soon(recorded):
    resumed(recorded).responses[0][1].synced = True


@breaks("Final", "acme/main/job")
def a_late_failure_overwrites_a_success(recorded):
    append(recorded, story(recorded, "job")[-1]).operation.state = pb.STATE_FAILED


@breaks("Final", "acme/main/job")
def the_cost_runs_on_after_the_end(recorded):
    call(recorded, "Get", id="job").response.operation.cost_usd = "9.000000"


@breaks("Gapless", "acme/main/job")
def an_event_is_skipped(recorded):
    resumed(recorded).responses[-1][1].events.remove(story(recorded, "job")[1])


@breaks("Gapless", "acme/main/waiting")
def an_event_comes_twice(recorded):
    resumed(recorded).responses[-1][1].events.append(story(recorded, "waiting")[0])


@breaks("Gapless", "acme/main/waiting")
def a_progress_marker_overtakes_an_event(recorded):
    resumed(recorded).responses[-1][1].events.remove(story(recorded, "waiting")[0])


@breaks("Gapless", "acme/main/waiting")
def a_snapshot_leaves_one_out(recorded):
    del call(recorded, "Watch").response.events[:]


@breaks("Gapless", "acme/main/paid", "unasked")
def a_snapshot_of_endings_holds_one_that_is_still_to_come(recorded):
    cut_snapshot_of_endings(recorded, story(recorded, "paid")[-1].operation.ended_revision - 1)


@breaks("Gapless", "acme/main")
def a_stream_ends_with_no_reason(recorded):
    resumed(recorded).code = "OK"


@breaks("Gapless", "acme/test/sample.3")
def a_replica_is_deaf(recorded):
    call(recorded, "Watch", until_done=True).code = "DEADLINE_EXCEEDED"


@breaks("Resumable", "acme/main/images")
def a_watch_resumes_too_late(recorded):
    del resumed(recorded).responses[-1][1].events[0]


@breaks("Resumable", "acme/main/images")
def a_watch_resumes_too_early(recorded):
    resumed(recorded).responses[-1][1].events.insert(0, recorded.log[1])


@breaks("Resumable", "acme/main", "before `synced`")
def a_snapshot_offers_a_cursor_too_soon(recorded):
    call(recorded, "Watch").response.synced = False


@breaks("Resumable", "acme/main")
def a_cursor_within_retention_is_refused(recorded):
    refuse(watch := resumed(recorded), "REVISION_COMPACTED")
    watch.ended_at = watch.sent_at + history.SECOND


@breaks("Isolated", "globex/main/theirs")
def a_watch_shows_another_workspace(recorded):
    resumed(recorded).responses[-1][1].events.append(story(recorded, "theirs")[0])


@breaks("Isolated", "globex/main/theirs")
def a_message_gives_an_id_away(recorded):
    call(recorded, "Get", id="theirs").message += " (it is in another workspace)"


@breaks("Isolated", "globex/main/theirs")
def a_reason_gives_an_id_away(recorded):
    refuse(call(recorded, "Get", id="theirs"), "NOT_ALLOWED")


@breaks("Isolated", "acme/main/job")
def another_workspace_renews_a_lease(recorded):
    del calls(recorded, "Heartbeat")[1].response.lost_tokens[:]


@breaks("Fresh", "acme/main/job", "BatchGet")
def a_batch_of_reads_misses_one(recorded):
    answer = call(recorded, "BatchGet").response
    answer.missing_ids.append(answer.operations.pop().id)


@breaks("Resumable", "acme/main/job", "gave it unfinished")
def the_clients_wait_returns_too_soon(recorded):
    call(recorded, "wait").response.operation.CopyFrom(story(recorded, "job")[0].operation)


@breaks("Resumable", "acme/main/job", "gave up")
def the_clients_wait_does_not_start_over(recorded):
    refuse(call(recorded, "wait"), "LOG_REPLACED")


@breaks("Resumable", "acme/main/job", "never returned")
def the_clients_wait_hangs(recorded):
    wait = call(recorded, "wait")
    wait.responses, wait.code, wait.ended_at = [], "", float("inf")


@breaks("Gapless", "acme/main/asking", "0 times")
def the_clients_as_completed_leaves_one_out(recorded):
    call(recorded, "as_completed").responses.clear()
