"""Spoils a history in which a failover lost the operation `lost`, and an append to `kept`.

Later one backup was restored twice, which lost `lost-first` and then `lost-second`.
"""

import functools
import math

from tests.faults.spoilers import tools
from tests.faults.spoilers.tools import call, calls, refuse, story

breaks = functools.partial(tools.breaks, sample="recoveries")


def refused(recorded, method):
    return next(call for call in calls(recorded, method) if call.reason == "LOG_REPLACED")


def old_log(recorded):
    return recorded.recoveries[0].old.log


@breaks("Resumable", "acme/main", "which a recovery had lost")
def a_cursor_of_the_lost_tail_goes_on(recorded):
    watch = refused(recorded, "Watch")
    watch.responses, watch.reason = call(recorded, "Watch", after_revision=2).responses, ""


@breaks("Resumable", "acme/main", "which a recovery had lost")
def an_open_watch_goes_on_past_the_lost_tail(recorded):
    later = call(recorded, "Watch", after_revision=2).responses
    call(recorded, "Watch", after_revision=0).responses += later


@breaks("Resumable", "acme/main", "which a recovery had lost")
def a_list_of_the_lost_tail_goes_on(recorded):
    page = refused(recorded, "List")
    page.responses, page.code, page.reason = calls(recorded, "List")[-1].responses, "OK", ""


@breaks("Resumable", "acme/main", "never lost")
def a_cursor_that_survived_is_refused(recorded):
    refuse(call(recorded, "Watch", after_revision=2), "LOG_REPLACED")


@breaks("Resumable", "acme/main/kept", "other items")
def a_reader_skips_the_output_after_a_jump(recorded):
    del call(recorded, "ReadOutput", after_position=3).response.chunks[:]


@breaks("Resumable", "acme/main/kept", "which a recovery had lost")
def a_reader_goes_on_from_a_lost_position(recorded):
    read, later = calls(recorded, "ReadOutput")
    read.responses, read.code, read.reason = later.responses, "OK", ""


@breaks("Resumable", "acme/main/kept", "never lost")
def a_position_that_survived_is_refused(recorded):
    refuse(call(recorded, "ReadOutput", after_position=3), "LOG_REPLACED")


@breaks("Durable", "acme/main/new", "the log goes from")
def revisions_do_not_jump(recorded):
    story(recorded, "new")[0].revision = story(recorded, "kept")[1].revision + 1


@breaks("Durable", "acme/main/restored", "the log goes from")
def a_second_restore_jumps_to_where_the_first_did(recorded):
    story(recorded, "restored")[0].revision = recorded.recoveries[2].old.log[-1].revision


@breaks("Resumable", "acme/main", "which a recovery had lost")
def a_cursor_from_between_two_restores_goes_on(recorded):
    watch = call(recorded, "Watch", after_revision=recorded.recoveries[2].old.log[-1].revision)
    watch.responses, watch.reason = call(recorded, "Watch", until_done=True).responses, ""


@breaks("Durable", "acme/main/lost-first", "was answered, and is lost")
def a_backup_lacks_what_was_answered_before_it(recorded):
    for place in (1, 2):
        later = call(recorded, "Get", id="lost-first").sent_at
        recorded.recoveries[place] = recorded.recoveries[place]._replace(kept_until=later)


@breaks("Gapless", "acme/main/kept", "lacks it")
def a_snapshot_lacks_work_whose_change_was_lost(recorded):
    watch = next(call for call in calls(recorded, "Watch") if "kept" in call.request.filter.ids)
    # It is synced on the new primary, as of the last revision that both had.
    watch.responses, watch.ended_at = [(recorded.recoveries[0].at + 1, watch.response)], math.inf
    watch.response.revision = story(recorded, "kept")[1].revision
    del watch.response.events[:]


@breaks("Durable", "acme/main/lost", "was answered, and is lost")
def a_switchover_loses_commits(recorded):
    recorded.recoveries[0] = recorded.recoveries[0]._replace(kept_until=None, old=None)


@breaks("Durable", "acme/main/lost", "was answered, and is lost")
def the_old_primary_had_not_stored_what_it_answered(recorded):
    del old_log(recorded)[-1]


@breaks("Durable", "acme/main/lost", "which the log lacks")
def a_replica_serves_the_lost_tail(recorded):
    call(recorded, "Watch", after_revision=2).responses[-1][1].events.append(old_log(recorded)[-1])


@breaks("Fenced", "acme/main/lost", "renewed the lost claim")
def a_claim_of_the_lost_tail_is_renewed(recorded):
    del call(recorded, "Heartbeat").response.lost_tokens[:]
