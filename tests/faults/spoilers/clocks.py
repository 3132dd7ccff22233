"""Spoils a history in which the wall clock went back a day while the job `stepped` ran."""

import functools

from tests.faults.history import SECOND
from tests.faults.spoilers import tools
from tests.faults.spoilers.tools import call, calls, story

breaks = functools.partial(tools.breaks, sample="recoveries")

JOB = "acme/main/stepped"
DAY = 86_400


def ending(recorded):
    return story(recorded, "stepped")[-1].operation


@breaks("Conserved", JOB, "`updated_at` is not the wall clock's")
def times_go_on_by_the_old_clock(recorded):
    ending(recorded).updated_at.seconds += DAY


@breaks("Conserved", "acme/main/kept", "`ended_at` is not the wall clock's")
def an_ending_is_dated_by_a_later_clock(recorded):
    story(recorded, "kept")[-1].operation.ended_at.seconds -= DAY
    # Within a second of a step, either clock's time would pass.
    at, lead = recorded.clock_leads[-1]
    recorded.clock_leads[-1] = at + 2 * SECOND, lead


@breaks("Conserved", JOB, "`created_at` has changed")
def a_step_moves_an_earlier_time(recorded):
    ending(recorded).created_at.seconds -= DAY


@breaks("Final", "acme/main/kept", "another created_at")
def a_step_moves_the_times_of_finished_work(recorded):
    call(recorded, "Get", id="kept").response.operation.created_at.seconds -= DAY


@breaks("Durable", "acme/main/asked", "another revision")
def a_step_shortens_an_approvals_time(recorded):
    call(recorded, "Get", id="asked").response.operation.run.approvals[0].expires_at.seconds -= 60


@breaks("Conserved", JOB, "it costs")
def a_step_is_taken_off_a_machines_time(recorded):
    ending(recorded).cost_usd = "20.000000"


@breaks("Conserved", JOB, "`clock_step`")
def a_machine_does_not_tell_of_the_step(recorded):
    ending(recorded).job.machines[0].ClearField("clock_step")


@breaks("Conserved", JOB, "its output")
def output_goes_on_by_the_old_clock(recorded):
    items = recorded.stored.output[story(recorded, "stepped")[0].revision]
    items[0] = items[0]._replace(at=recorded.calm_at)


@breaks("Conserved", "acme/main/late", "an entry does not have")
def the_ledger_goes_on_by_the_old_clock(recorded):
    recorded.stored.ledgers["acme", "main", "late"][0].at.FromMicroseconds(recorded.calm_at)


@breaks("Conserved", "*/*", "never made")
def the_server_notes_a_step_too_early(recorded):
    at, lead = recorded.clock_leads[-1]
    recorded.clock_leads[-1] = at + 60 * SECOND, lead


@breaks("Conserved", "acme/main", "in all $0")
def a_step_empties_a_past_period(recorded):
    call(recorded, "GetUsage").response.total.cost_usd = "0"


@breaks("Conserved", "acme/main", "usage by ['day'")
def a_machine_counts_wholly_on_the_day_on_which_it_began(recorded):
    rows = call(recorded, "GetUsage", group_by=["day", "month", "account"]).response.rows
    for row in rows:
        row.keys.update(rows[-1].keys)


@breaks("Conserved", "acme/main", "usage by ['kind'] from")
def usage_goes_on_by_the_old_clock(recorded):
    one, other = (it.response for it in calls(recorded, "GetUsage", group_by=["kind"])[:2])
    one.CopyFrom(other)
