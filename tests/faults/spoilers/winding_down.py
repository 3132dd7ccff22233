"""Spoils a history in which `overrun` reached its budget and released, and `silent` never did."""

import functools

from runwatch.v1.event_pb2 import CAUSE_CLAIM, CAUSE_TIMER
from tests.faults.history import SECOND
from tests.faults.spoilers import tools
from tests.faults.spoilers.tools import call, calls, refuse, story

breaks = functools.partial(tools.breaks, sample="endings")

OVERRUN, SILENT = "acme/main/overrun", "acme/main/silent"


def winding(recorded, id):
    return [it for it in story(recorded, id) if it.operation.HasField("winding_down_until")]


def wound_down(recorded, id):
    return next(
        it for it in story(recorded, id) if it.revision > winding(recorded, id)[-1].revision
    )


def never_wind_down(recorded):
    wound_down(recorded, "overrun").operation.winding_down_until.GetCurrentTime()
    story(recorded, "overrun")[-1].operation.winding_down_until.GetCurrentTime()


def rerun_id(recorded):
    return call(recorded, "Rerun").response.operation.id


def rename_rerun(recorded):
    """The server chose its id, which a spoiler must know beforehand."""
    old = rerun_id(recorded)
    shown = [call(recorded, "Rerun").response, call(recorded, "Claim", request_id="rerun").response]
    for holder in [*story(recorded, old), *shown]:
        holder.operation.id = "rerun"


def items(recorded):
    return recorded.stored.output[story(recorded, "overrun")[0].revision]


@breaks("Limited", SILENT, "did not wind down")
def a_time_limit_gives_no_time_to_stop(recorded):
    winding(recorded, "silent")[0].operation.ClearField("winding_down_until")


@breaks("Limited", "acme/main/retried", "without cause")
def a_holders_own_ending_winds_down(recorded):
    ending = next(event for event in story(recorded, "retried") if event.operation.done)
    ending.operation.winding_down_until.GetCurrentTime()


@breaks("Limited", SILENT, "another time")
def the_time_to_stop_is_not_the_grace(recorded):
    winding(recorded, "silent")[0].operation.winding_down_until.seconds += 1


@breaks("Limited", OVERRUN, "outlasts its grace")
def writing_puts_the_end_of_the_grace_off(recorded):
    winding(recorded, "overrun")[-1].operation.winding_down_until.seconds += 600


@breaks("Limited", SILENT, "outlasted its grace by")
def the_grace_ends_a_minute_late(recorded):
    wound_down(recorded, "silent").operation.updated_at.seconds += 60
    recorded.settled_at += 60 * SECOND


@breaks("Limited", SILENT, "after the workers had died")
def a_dead_worker_winds_down_for_ever(recorded):
    recorded.log.remove(wound_down(recorded, "silent"))


@breaks("Limited", OVERRUN, "before its grace had passed")
def a_timer_cuts_the_winding_down_short(recorded):
    wound_down(recorded, "overrun").cause = CAUSE_TIMER


@breaks("Limited", OVERRUN, "had not released")
def another_claim_releases(recorded):
    other = call(recorded, "Claim", request_id="claim-silent").response.claim_token
    call(recorded, "Report", request_id="release").request.claim_token = other


@breaks("Limited", OVERRUN, "had no effect")
def a_release_is_ignored(recorded):
    never_wind_down(recorded)


@breaks("Limited", "acme/main/heir", "while overrun held")
def a_lock_is_given_away_too_soon(recorded):
    never_wind_down(recorded)


@breaks("Limited", "acme/main/heir", "fills its group")
def a_slot_is_given_away_too_soon(recorded):
    never_wind_down(recorded)


@breaks("Limited", "acme/main/rerun", "while its original")
def a_rerun_starts_beside_its_original(recorded):
    rename_rerun(recorded)
    never_wind_down(recorded)


@breaks("Limited", "acme/main/rerun", "an original that was not")
def a_rerun_waits_for_other_work(recorded):
    rename_rerun(recorded)
    call(recorded, "Rerun").response.operation.blocker.holder_id = "heir"


@breaks("Limited", "acme/main/heir", "winds down")
def a_blocker_does_not_say_that_the_holder_has_ended(recorded):
    call(recorded, "Get", id="heir").response.operation.blocker.winding_down = False


@breaks("Limited", "acme/main/heir", "fills its group")
def a_paused_group_gives_out_work(recorded):
    calls(recorded, "SetGroup")[2].request.limits.paused = True


@breaks("Limited", "acme/main/heir", "passed it over")
def a_group_stays_paused(recorded):
    calls(recorded, "SetGroup")[1].request.limits.paused = False


@breaks("Limited", "acme/main/sweep", "max_parallel of inf")
def a_pause_loses_the_limit(recorded):
    call(recorded, "GetGroup").response.group.limits.ClearField("max_parallel")


@breaks("Limited", "acme/main/small", "passed it over")
def a_lock_is_kept_against_work_of_a_higher_priority(recorded):
    story(recorded, "small")[0].operation.priority = 100


@breaks("Limited", "acme/main/small", "passed it over")
def a_lock_is_kept_for_work_that_nobody_has_asked_for(recorded):
    recorded.calls.remove(call(recorded, "Claim", request_id="large waits"))


@breaks("Limited", "acme/main/small", "no right to it")
def a_lock_is_kept_for_work_that_does_not_need_it(recorded):
    call(recorded, "Get", id="small").response.operation.blocker.holder_id = "heir"


@breaks("Durable", "acme/main/rerun", "last checkpoint")
def a_rerun_takes_the_checkpoint_too_soon(recorded):
    rename_rerun(recorded)
    call(recorded, "Claim", request_id="rerun").response.checkpoint.string_value = "early"


@breaks("Durable", OVERRUN, "before it had wound down")
def the_last_checkpoint_is_refused(recorded):
    refuse(call(recorded, "Report", request_id="last checkpoint"), "ALREADY_DONE")


@breaks("Durable", OVERRUN, "before it had wound down")
def the_traceback_is_refused(recorded):
    refuse(call(recorded, "Append", request_id="traceback"), "ALREADY_DONE")


@breaks("Fresh", OVERRUN, "did not find it")
def a_purge_takes_work_that_winds_down(recorded):
    refuse(call(recorded, "Get", id="overrun"), "NOT_FOUND")


@breaks("Final", OVERRUN, "after the ending")
def output_grows_after_the_release(recorded):
    items(recorded)[0] = items(recorded)[0]._replace(at=recorded.calm_at)


@breaks("Gapless", OVERRUN, "said `done` of work")
def a_follower_ends_before_the_release(recorded):
    call(recorded, "ReadOutput", id="overrun").response.done = True


@breaks("Fenced", OVERRUN, "names claim 2")
def a_chunk_is_stored_under_another_claim(recorded):
    items(recorded)[1] = items(recorded)[1]._replace(claim=2)


@breaks("Gapless", OVERRUN, "other items")
def a_reader_is_not_told_the_claim(recorded):
    call(recorded, "ReadOutput", id="overrun").response.chunks[0].claim = 0


@breaks("Fenced", OVERRUN, "changed it")
def a_claim_that_winds_down_reports_progress(recorded):
    winding(recorded, "overrun")[1].operation.progress.current = 1


@breaks("Fenced", OVERRUN, "changed it")
def a_checkpoint_is_saved_after_the_release(recorded):
    tools.report(recorded, "after the release").updates.add(checkpoint={"number_value": 1})


@breaks("Fenced", OVERRUN, "of another operation")
def a_strangers_token_spends(recorded):
    other = call(recorded, "Claim", request_id="claim-silent").response.claim_token
    tools.report(recorded, "after the release").claim_token = other


@breaks("Fenced", "acme/main/retried", "renewed")
def a_lost_claims_spend_renews_the_lease(recorded):
    events = story(recorded, "retried")
    place = max(n for n, event in enumerate(events) if event.cause == CAUSE_CLAIM)
    operation = events[place + 1].operation
    operation.holder.last_heard_at.CopyFrom(operation.updated_at)
