"""The checker can fail: each test spoils a sound history in one way, and expects the blame."""

import subprocess
import sys

import pytest

from runwatch.v1 import event_pb2 as events
from runwatch.v1 import operation_pb2 as pb
from tests.faults import history, sample, verdict
from tests.faults.checker import GUARANTEES, check
from tests.support.programs import ROOT

SPOILERS = {}


def breaks(guarantee, operation):
    def register(spoil):
        SPOILERS[f"{guarantee}-{spoil.__name__}"] = (guarantee, operation, spoil)

    return register


def calls(recorded, method, **fields):
    return [
        call
        for call in recorded.calls
        if call.method == method and all(getattr(call.request, k) == v for k, v in fields.items())
    ]


def story(recorded, id):
    return [event for event in recorded.log if event.operation.id == id]


def append(recorded, event):
    recorded.log.append(copy := events.Event())
    copy.CopyFrom(event)
    copy.revision = copy.operation.revision = len(recorded.log)
    return copy


def refuse(call, reason):
    call.responses.clear()
    call.code, call.reason = "FAILED_PRECONDITION", reason


def resumed(recorded):
    return calls(recorded, "Watch", after_revision=2)[0]


@breaks("Durable", "acme/main/abandoned")
def an_answered_write_is_lost(recorded):
    del recorded.log[story(recorded, "abandoned")[1].revision - 1 :]


@breaks("Durable", "acme/main/job")
def a_caller_saw_what_was_never_committed(recorded):
    calls(recorded, "Report", request_id="up")[0].response.operation.progress.current = 1


@breaks("Durable", "acme/main/job")
def a_refused_write_took_effect(recorded):
    refuse(calls(recorded, "Report", request_id="up")[0], "WRONG_STATE")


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
    answer = calls(recorded, "Get", id="job")[0].response
    answer.operation.CopyFrom(story(recorded, "job")[0].operation)


@breaks("Fresh", "acme/main/job")
def a_read_finds_nothing(recorded):
    refuse(calls(recorded, "Get", id="job")[0], "NOT_FOUND")


@breaks("Fresh", "acme/main/asking")
def a_list_leaves_one_out(recorded):
    del calls(recorded, "List")[0].response.operations[:]


@breaks("Fresh", "acme/main")
def a_watch_is_synced_too_soon(recorded):
    resumed(recorded).responses[0][1].synced = True


@breaks("Final", "acme/main/job")
def a_late_failure_overwrites_a_success(recorded):
    append(recorded, story(recorded, "job")[-1]).operation.state = pb.STATE_FAILED


@breaks("Final", "acme/main/job")
def the_cost_runs_on_after_the_end(recorded):
    calls(recorded, "Get", id="job")[0].response.operation.cost_usd = "9.000000"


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
    del calls(recorded, "Watch")[0].response.events[:]


@breaks("Gapless", "acme/main")
def a_stream_ends_with_no_reason(recorded):
    resumed(recorded).code = "OK"


@breaks("Gapless", "acme/test/sample.0")
def a_replica_is_deaf(recorded):
    calls(recorded, "Watch", until_done=True)[0].code = "DEADLINE_EXCEEDED"


@breaks("Resumable", "acme/main/images")
def a_watch_resumes_too_late(recorded):
    del resumed(recorded).responses[-1][1].events[0]


@breaks("Resumable", "acme/main/images")
def a_watch_resumes_too_early(recorded):
    resumed(recorded).responses[-1][1].events.insert(0, recorded.log[1])


@breaks("Resumable", "acme/main")
def a_cursor_within_retention_is_refused(recorded):
    refuse(watch := resumed(recorded), "REVISION_COMPACTED")
    watch.ended_at = watch.sent_at + history.SECOND


@breaks("Fenced", "acme/main/job")
def a_lost_claim_ends_the_work(recorded):
    lost = calls(recorded, "Report", request_id="stale")[0].request.claim_token
    calls(recorded, "Report", request_id="exit")[0].request.claim_token = lost


@breaks("Fenced", "acme/main/job")
def two_claims_hold_it(recorded):
    story(recorded, "job")[3].operation.holder.worker = "claim-job"


@breaks("Fenced", "acme/main/job")
def claimed_work_is_reported_without_a_claim(recorded):
    calls(recorded, "Report", request_id="up")[0].request.claim_token = ""


@breaks("Fenced", "acme/main/job")
def a_heartbeat_renews_a_lost_claim(recorded):
    del calls(recorded, "Heartbeat")[-1].response.lost_tokens[:]


@breaks("Fenced", "acme/main/abandoned")
def a_lease_is_cut_short(recorded):
    calls(recorded, "Claim", request_id="claim-abandoned")[0].request.lease.duration.seconds = 600


@breaks("Live", "acme/main/abandoned")
def a_dead_worker_keeps_its_claim(recorded):
    recorded.log.remove(story(recorded, "abandoned")[-1])


@breaks("Live", "acme/main/ignored")
def an_ignored_cancel_never_ends(recorded):
    recorded.log.remove(story(recorded, "ignored")[-1])


@breaks("Live", "acme/main/abandoned")
def a_timer_is_a_minute_late(recorded):
    story(recorded, "abandoned")[-1].operation.state_changed_at.seconds -= 60


@breaks("Once", "acme/main/another")
def a_repeated_create_makes_a_second_operation(recorded):
    append(recorded, story(recorded, "waiting")[0]).operation.id = "another"


@breaks("Once", "acme/main/job")
def a_repeat_is_not_recognised(recorded):
    refuse(calls(recorded, "Report", request_id="exit")[1], "ALREADY_DONE")


@breaks("Once", "acme/main")
def a_request_id_serves_two_grants(recorded):
    calls(recorded, "Grant")[1].request.points = "5"


@breaks("Conserved", "acme/main")
def a_grant_is_credited_twice(recorded):
    balance = calls(recorded, "GetBalance")[1].response.balance
    balance.granted_points, balance.remaining_points = "200.000002", "199.300002"


@breaks("Conserved", "acme/main")
def a_refund_never_reaches_the_balance(recorded):
    before, after, *_ = calls(recorded, "GetBalance")
    after.response.CopyFrom(before.response)


@breaks("Conserved", "acme/main")
def a_millionth_of_a_point_goes_missing(recorded):
    calls(recorded, "GetBalance")[1].response.balance.remaining_points = "99.3"


@breaks("Conserved", "acme/main/images")
def a_float_touches_a_settlement(recorded):
    settlement = story(recorded, "images")[-1].operation.generation.settlement
    settlement.refunded_points = str(2.2 - 0.7)


@breaks("Conserved", "acme/main/job")
def a_retry_forgets_what_was_spent(recorded):
    story(recorded, "job")[-1].operation.cost_usd = "0.000000"


@breaks("Isolated", "globex/main/theirs")
def a_watch_shows_another_workspace(recorded):
    resumed(recorded).responses[-1][1].events.append(story(recorded, "theirs")[0])


@breaks("Isolated", "globex/main/theirs")
def a_message_gives_an_id_away(recorded):
    calls(recorded, "Get", id="theirs")[0].message += " (it is in another workspace)"


@breaks("Isolated", "globex/main/theirs")
def a_reason_gives_an_id_away(recorded):
    refuse(calls(recorded, "Get", id="theirs")[0], "NOT_ALLOWED")


@breaks("Isolated", "acme/main/job")
def another_workspace_renews_a_lease(recorded):
    del calls(recorded, "Heartbeat")[1].response.lost_tokens[:]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    sample.record(folder)
    return folder


@pytest.mark.slow
def test_a_sound_history_passes(folder):
    assert verdict.judge(folder).problems == []


@pytest.mark.slow
@pytest.mark.parametrize(("guarantee", "operation", "spoil"), SPOILERS.values(), ids=SPOILERS)
def test_a_broken_guarantee_is_named_with_its_operation(folder, guarantee, operation, spoil):
    spoil(recorded := history.load(folder))
    assert (guarantee, operation) in {violation[:2] for violation in check(recorded)}


@pytest.mark.slow
def test_a_kept_history_can_be_judged_again_and_read(folder):
    def run(*arguments):
        command = [sys.executable, "-m", "tests.faults.verdict", folder, *arguments]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout

    assert run() == "No violation.\n"
    told = run("acme/main/ignored")
    assert told.index("Cancel on server 0 sent") < told.index("cause: CAUSE_TIMER")


def test_every_guarantee_has_a_history_that_breaks_it():
    assert {guarantee for guarantee, _, _ in SPOILERS.values()} == set(GUARANTEES)


def test_the_manual_names_every_guarantee():
    manual = (ROOT / "docs/guarantees.md").read_text()
    assert [name for name in GUARANTEES if manual.count(f"| {name} |") != 2] == []


def test_the_checker_shares_no_code_with_the_server():
    script = "import sys, tests.faults.checker; sys.exit('runwatch_server' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0
