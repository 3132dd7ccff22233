"""Spoils a history in which a failover lost the operation `lost`, and an append to `kept`."""

import functools

from tests.faults.history import SKIPPED
from tests.faults.spoilers import tools
from tests.faults.spoilers.tools import call, calls, refuse, story

breaks = functools.partial(tools.breaks, sample="failover")


def refused(recorded, method):
    return next(call for call in calls(recorded, method) if call.reason == "LOG_REPLACED")


def old_log(recorded):
    return recorded.promotions[0].old.log


@breaks("Resumable", "acme/main", "which a failover had lost")
def a_cursor_of_the_lost_tail_goes_on(recorded):
    watch = refused(recorded, "Watch")
    watch.responses, watch.reason = call(recorded, "Watch", after_revision=2).responses, ""


@breaks("Resumable", "acme/main", "which a failover had lost")
def an_open_watch_goes_on_past_the_lost_tail(recorded):
    later = call(recorded, "Watch", after_revision=2).responses
    call(recorded, "Watch", after_revision=0).responses += later


@breaks("Resumable", "acme/main", "which a failover had lost")
def a_list_of_the_lost_tail_goes_on(recorded):
    page = refused(recorded, "List")
    page.responses, page.code, page.reason = calls(recorded, "List")[-1].responses, "OK", ""


@breaks("Resumable", "acme/main", "never lost")
def a_cursor_that_survived_is_refused(recorded):
    refuse(call(recorded, "Watch", after_revision=2), "LOG_REPLACED")


@breaks("Resumable", "acme/main/kept", "other items")
def a_reader_of_lost_output_skips_the_new(recorded):
    del call(recorded, "ReadOutput").response.chunks[:]


@breaks("Durable", "acme/main/new", "the log goes from")
def revisions_do_not_jump(recorded):
    story(recorded, "new")[0].revision -= SKIPPED


@breaks("Durable", "acme/main/lost", "was answered, and is lost")
def a_switchover_loses_commits(recorded):
    recorded.promotions[0] = recorded.promotions[0]._replace(kept_until=None, old=None)


@breaks("Durable", "acme/main/lost", "was answered, and is lost")
def the_old_primary_had_not_stored_what_it_answered(recorded):
    del old_log(recorded)[-1]


@breaks("Durable", "acme/main/lost", "which the log lacks")
def a_replica_serves_the_lost_tail(recorded):
    call(recorded, "Watch", after_revision=2).responses[-1][1].events.append(old_log(recorded)[-1])


@breaks("Fenced", "acme/main/lost", "renewed the lost claim")
def a_claim_of_the_lost_tail_is_renewed(recorded):
    del call(recorded, "Heartbeat").response.lost_tokens[:]
