"""Spoils accounts' limits and slots."""

from tests.faults.spoilers.tools import breaks, call, calls, story


@breaks("Limited", "acme/main/cy-second", "fills its account", "trees")
def a_claim_passes_its_accounts_limit(recorded):
    call(recorded, "SetAccount", account="cy").request.max_parallel = 1


@breaks("Limited", "acme/main/dee-parent", "fills its account", "trees")
def a_claim_passes_the_default_limit(recorded):
    call(recorded, "SetAccount", account="*").request.max_parallel = 0


@breaks("Limited", "acme/main/cy-second", "fills its account", "trees")
def a_cleared_limit_lifts_the_default_too(recorded):
    request = call(recorded, "SetAccount", account="cy").request
    request.ClearField("max_parallel")
    request.clear.append("max_parallel")


@breaks("Limited", "acme/main/dee-child", "fills its account", "trees")
def only_a_parent_gives_up_its_slot(recorded):
    for event in story(recorded, "dee-child"):
        event.operation.ClearField("parent_id")


@breaks("Limited", "acme/main/cy-third", "passed it over", "trees")
def an_account_with_a_free_slot_stays_blocked(recorded):
    call(recorded, "SetAccount", account="cy").request.max_parallel = 3


@breaks("Limited", "acme/main/cy-third", "counts 3", "trees")
def a_blocker_miscounts_an_accounts_slots(recorded):
    call(recorded, "Get", id="cy-third").response.operation.blocker.active = 3


@breaks("Limited", "acme/main/cy-third", "a limit of 1", "trees")
def a_blocker_gives_the_default_for_an_accounts_own_limit(recorded):
    call(recorded, "Get", id="cy-third").response.operation.blocker.max_parallel = 1


@breaks("Limited", "acme/main/cy-third", "not its own", "trees")
def work_waits_for_another_account(recorded):
    call(recorded, "Get", id="cy-third").response.operation.blocker.account = "dee"


@breaks("Limited", "acme/main/dee", "counts 2", "trees")
def a_parent_keeps_its_slot(recorded):
    calls(recorded, "ListAccounts")[0].response.accounts[0].active = 2


@breaks("Limited", "acme/main/dee", "counts 0", "trees")
def a_parent_does_not_take_its_slot_again(recorded):
    calls(recorded, "ListAccounts")[1].response.accounts[0].active = 0
