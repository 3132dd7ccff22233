"""Spoils the money of a history in which `retried` lost a lease, and spend came late."""

import functools
from decimal import Decimal

from runwatch.v1.event_pb2 import CAUSE_TIMER
from tests.faults.spoilers import tools
from tests.faults.spoilers.tools import call, refuse, story

breaks = functools.partial(tools.breaks, sample="endings")

OVERRUN, RETRIED = "acme/main/overrun", "acme/main/retried"


def lease_lost(recorded):
    return next(
        event.operation for event in story(recorded, "retried") if event.cause == CAUSE_TIMER
    )


def less(amount, dollars):
    return str(Decimal(amount) - dollars)


@breaks("Conserved", OVERRUN, "was refused")
def spend_after_the_ending_is_refused(recorded):
    refuse(call(recorded, "Report", request_id="after the release"), "ALREADY_DONE")


@breaks("Conserved", RETRIED, "was refused")
def the_spend_of_a_lost_claim_is_refused(recorded):
    refuse(call(recorded, "Report", request_id="lost pays"), "CLAIM_LOST")


@breaks("Conserved", "acme/main/relayed", "a relay's spend")
def a_relays_late_spend_is_refused(recorded):
    refuse(call(recorded, "Report", request_id="invoice"), "ALREADY_DONE")


@breaks("Conserved", OVERRUN, "its late spend")
def late_spend_is_not_shown(recorded):
    story(recorded, "overrun")[-1].operation.ClearField("late_spend_usd")


@breaks("Final", OVERRUN, "another cost_usd")
def late_spend_changes_the_final_cost(recorded):
    story(recorded, "overrun")[-1].operation.cost_usd = "5.000000"


@breaks("Conserved", RETRIED, "attempt 1 costs")
def a_lost_claims_spend_goes_to_its_successors_attempt(recorded):
    first, second = story(recorded, "retried")[-1].operation.attempts
    first.cost_usd, second.cost_usd = less(first.cost_usd, 1), less(second.cost_usd, -1)


@breaks("Conserved", RETRIED, "spend by key")
def a_late_total_is_added_to_what_its_attempt_had_spent(recorded):
    story(recorded, "retried")[-1].operation.spend_usd["llm"] = "10"


@breaks("Conserved", "acme/main", "in all")
def usage_lacks_late_spend(recorded):
    total = call(recorded, "GetUsage").response.total
    total.cost_usd = less(total.cost_usd, 2)


@breaks("Conserved", "acme/main/sweep", "GetGroup")
def a_groups_cost_lacks_late_spend(recorded):
    group = call(recorded, "GetGroup").response.group
    group.cost_usd = less(group.cost_usd, 2)


@breaks("Conserved", RETRIED, "a machine stopped")
def a_machine_is_charged_only_until_its_worker_was_last_heard(recorded):
    machine = lease_lost(recorded).job.machines[0]
    machine.down_at.CopyFrom(machine.up_at)


@breaks("Conserved", RETRIED, "its cost fell")
def a_cost_that_was_shown_falls(recorded):
    read = call(recorded, "Report", request_id="boot").response.operation
    read.cost_usd = less(lease_lost(recorded).cost_usd, -1)
