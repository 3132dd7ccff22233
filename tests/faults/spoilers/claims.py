"""Spoils claims, timers and repeats."""

from tests.faults.spoilers.tools import append, breaks, call, calls, refuse, story


@breaks("Fenced", "acme/main/job")
def a_lost_claim_ends_the_work(recorded):
    lost = call(recorded, "Report", request_id="stale").request.claim_token
    call(recorded, "Report", request_id="exit").request.claim_token = lost


@breaks("Fenced", "acme/main/job")
def two_claims_hold_it(recorded):
    story(recorded, "job")[3].operation.holder.worker = "claim-job"


@breaks("Fenced", "acme/main/job")
def claimed_work_is_reported_without_a_claim(recorded):
    call(recorded, "Report", request_id="up").request.claim_token = ""


@breaks("Fenced", "acme/main/job")
def a_heartbeat_renews_a_lost_claim(recorded):
    del calls(recorded, "Heartbeat")[-1].response.lost_tokens[:]


@breaks("Fenced", "acme/main/abandoned")
def a_lease_is_cut_short(recorded):
    call(recorded, "Claim", request_id="claim-abandoned").request.lease.duration.seconds = 600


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


@breaks("Live", "acme/main/unconfirmed", "never confirmed")
def a_lost_answer_uses_an_attempt(recorded):
    story(recorded, "unconfirmed")[2].operation.attempt = 2


@breaks("Live", "acme/main/unconfirmed", "used no attempt")
def a_dead_worker_uses_no_attempt(recorded):
    call(recorded, "Claim", request_id="claim-unconfirmed").request.lease.confirm = False


@breaks("Once", "acme/main/second", "took effect")
def a_repeated_batch_of_claims_takes_more(recorded):
    story(recorded, "second")[1].operation.updated_at.nanos += 1000


@breaks("Once", "acme/main/another", "the rerun of")
def work_is_rerun_twice(recorded):
    rerun = next(event for event in recorded.log if event.operation.rerun_of)
    append(recorded, rerun).operation.id = "another"


@breaks("Durable", "acme/main/another", "another spec")
def a_rerun_forgets_its_locks(recorded):
    rerun = next(event for event in recorded.log if event.operation.rerun_of)
    rerun.operation.id = recorded.log[rerun.revision].operation.rerun_as = "another"
    del rerun.operation.locks[:]
