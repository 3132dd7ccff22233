"""Spoils costs, balances, entries and usage."""

from decimal import Decimal

from tests.faults.spoilers.tools import breaks, call, calls, story

ANN = ("acme", "main", "ann")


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


@breaks("Conserved", "acme/main/paid", "spend by key")
def an_added_spend_is_taken_for_a_total(recorded):
    story(recorded, "paid")[3].operation.spend_usd["llm"] = "0.0000004"


@breaks("Conserved", "acme/main/paid", "adjustments")
def a_repeated_adjustment_counts_twice(recorded):
    story(recorded, "paid")[-1].operation.adjustment_usd = "-0.5"


@breaks("Conserved", "acme/main/paid", "refunded later")
def more_is_refunded_than_was_charged(recorded):
    call(recorded, "Refund").request.points = "3"
    for event in story(recorded, "paid")[-2:]:
        event.operation.generation.settlement.refunded_later_points = "3"


@breaks("Conserved", "acme/main/ann", "lacks its entry")
def a_refund_makes_no_entry(recorded):
    del recorded.stored.ledgers[ANN][2]


@breaks("Conserved", "acme/main/ann", "has 2 entries")
def a_repeated_debit_is_taken_twice(recorded):
    entries = recorded.stored.ledgers[ANN]
    entries.append(entries[-1])


@breaks("Conserved", "acme/main/ann", "an entry leaves")
def two_debits_overdraw_an_account(recorded):
    debit = recorded.stored.ledgers[ANN][-1]
    debit.points, debit.remaining_points = "-10", "-1.5"


@breaks("Conserved", "acme/main/ann", "Debit on server")
def a_balance_is_that_of_an_earlier_moment(recorded):
    calls(recorded, "Debit")[1].response.balance.CopyFrom(call(recorded, "Refund").response.balance)


@breaks("Conserved", "acme/main/ann", "ListEntries")
def a_statement_leaves_an_entry_out(recorded):
    del call(recorded, "ListEntries", account="ann").response.entries[1]


@breaks("Conserved", "acme/main", "in all")
def usage_is_off_by_a_millionth(recorded):
    total = call(recorded, "GetUsage").response.total
    total.cost_usd = str(Decimal(total.cost_usd) + Decimal("0.000001"))


@breaks("Conserved", "acme/main", "('acme', 'ann')")
def usage_is_put_on_another_account(recorded):
    for row in call(recorded, "GetUsage", group_by=["workspace", "account"]).response.rows:
        row.keys["account"] = ""


@breaks("Conserved", "acme/main/waiting", "stored time")
def a_step_of_the_clock_passes_for_time(recorded):
    story(recorded, "waiting")[0].operation.updated_at.seconds += 600


@breaks("Conserved", "acme/main/waiting", "stored time")
def stored_time_stands_still(recorded):
    story(recorded, "waiting")[0].operation.updated_at.seconds -= 2
