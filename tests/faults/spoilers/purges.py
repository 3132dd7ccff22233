"""Spoils a history in which the account `eve` was purged, with its task `erased`."""

import functools

from tests.faults.spoilers import tools
from tests.faults.spoilers.tools import call, calls, refuse, story

breaks = functools.partial(tools.breaks, sample="purge")

ERASED = "acme/main/erased"


def watched(recorded, place):
    """The events of the watch of the whole scope, or of the watch of the group `team`."""
    return calls(recorded, "Watch", after_revision=0)[place].responses[-1][1].events


def tombstone(recorded, place):
    return [event for event in watched(recorded, place) if event.operation.id == "erased"][-1]


def answer_as_before(recorded, method):
    before, after = calls(recorded, method, id="erased")
    after.responses, after.code, after.reason = before.responses, "OK", ""


def statement(recorded):
    (pseudonym,) = recorded.stored.former_names
    return call(recorded, "ListEntries", account=pseudonym).response.entries


def rename(recorded, words, old, new):
    for row in call(recorded, "GetUsage", group_by=words).response.rows:
        row.keys.update({word: new for word in words if row.keys[word].startswith(old)})


@breaks("Durable", ERASED, "showed it after it was purged")
def purged_work_can_be_read(recorded):
    answer_as_before(recorded, "Get")


@breaks("Durable", ERASED, "found it after it was purged")
def purged_output_can_be_read(recorded):
    answer_as_before(recorded, "ReadOutput")


@breaks("Durable", ERASED, "showed it after it was purged")
def a_replica_replays_a_purged_event_from_memory(recorded):
    tombstone(recorded, 0).CopyFrom(story(recorded, "erased")[-1])


@breaks("Gapless", "acme/main/member", "nobody had purged it")
def a_purge_erases_more_than_it_names(recorded):
    calls(recorded, "Purge")[1].request.filter.ids[0] = "another"


@breaks("Fresh", ERASED, "did not find it")
def a_purge_that_was_refused_as_overloaded_erases(recorded):
    refuse(call(recorded, "Purge"), "OVERLOADED")


@breaks("Gapless", ERASED, "without sending")
def a_purge_leaves_a_gap(recorded):
    watched(recorded, 0).remove(tombstone(recorded, 0))


@breaks("Gapless", ERASED, "wrong tombstone")
def a_tombstone_keeps_the_name(recorded):
    tombstone(recorded, 0).operation.name = "cart"


@breaks("Gapless", ERASED, "wrong tombstone")
def a_tombstone_loses_the_cost(recorded):
    tombstone(recorded, 0).operation.cost_usd = ""


@breaks("Isolated", ERASED, "amounts")
def a_groups_watch_learns_what_a_stranger_paid(recorded):
    tombstone(recorded, 1).CopyFrom(tombstone(recorded, 0))


@breaks("Durable", "acme/main/team", "counted 1 members")
def a_group_forgets_a_purged_member(recorded):
    call(recorded, "GetGroup", group_id="team").response.group.total = 1


@breaks("Durable", "acme/main/team", "finished members")
def a_group_forgets_how_a_purged_member_ended(recorded):
    del call(recorded, "GetGroup", group_id="team").response.group.counts["cancelled"]


@breaks("Durable", "acme/main/team", "still kept")
def a_group_takes_a_member_for_deleted(recorded):
    call(recorded, "GetGroup", group_id="team").response.group.deleted["succeeded"] = 1


@breaks("Conserved", "acme/main", "('cart',)")
def usage_keeps_a_purged_customers_group(recorded):
    rename(recorded, ["group"], "purged:", "cart")


@breaks("Conserved", "acme/main", "('acme', 'eve')")
def usage_keeps_a_purged_account(recorded):
    rename(recorded, ["workspace", "account"], "purged:", "eve")


@breaks("Conserved", "acme/main", "('', 'red') $1 ")
def a_purge_lowers_a_teams_total(recorded):
    rows = call(recorded, "GetUsage", group_by=["spend_key", "tag:colour"]).response.rows
    rows[0].cost_usd = "1"
    rows.add(keys={"spend_key": "", "tag:colour": "purged:1"}, cost_usd="1")


@breaks("Conserved", "acme/main/eve", "kept its name")
def a_purged_account_keeps_its_name(recorded):
    (pseudonym,) = recorded.stored.former_names
    renamed = call(recorded, "GetBalance", account=pseudonym).response.balance
    call(recorded, "GetBalance", account="eve").response.balance.CopyFrom(renamed)
    call(recorded, "GetBalance", account="eve").response.balance.account = "eve"


@breaks("Conserved", "acme/main/eve", "ListEntries")
def the_ledger_keeps_a_purged_id(recorded):
    statement(recorded)[1].operation_id = "erased"


@breaks("Conserved", "acme/main/eve", "ListEntries")
def the_ledger_keeps_a_reason(recorded):
    statement(recorded)[0].reason = "closing"


@breaks("Conserved", "acme/main/eve", "ListEntries")
def a_purge_changes_an_entrys_amount(recorded):
    statement(recorded)[1].points = "0"
