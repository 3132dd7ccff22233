"""credits, cost, and the CSV that they and list print."""

import csv
import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import typer

from runwatch._frontend import parsers, periods
from runwatch.cli.views import spreadsheet

CUSTOMER = ("--account", "auth0|123")


def rows(printed):
    assert printed.startswith("\ufeff")
    return list(csv.DictReader(printed[1:].splitlines(keepends=True)))


@pytest.mark.slow
def test_a_customers_points_from_grant_to_statement(cli, rw):
    cli("credits", "grant", "25", *CUSTOMER)
    rw.create_generation(id="task", account=CUSTOMER[1], points_per_image="2.5")
    rw.reporter("task").image(0, "url")
    assert (
        "1 point refunded later" in cli("credits", "refund", "task", "1", "--reason", "=bad").stdout
    )
    assert "20 points" in cli("credits", "debit", "3.5", *CUSTOMER).stdout
    shown = [
        line.split()[1:] for line in cli("credits", "statement", *CUSTOMER).stdout.splitlines()
    ]
    assert shown[1:3] == [["debit", "-3.5", "20"], ["refund", "+1", "23.5", "task,", "=bad"]]
    exported = rows(cli("credits", "statement", *CUSTOMER, "--csv").stdout)
    assert (sum(Decimal(row["points"]) for row in exported), exported[1]["reason"]) == (20, "'=bad")
    assert cli("credits", "balances").stdout.split()[-4:] == ["auth0|123", "25", "5", "20"]
    assert cli("events", "task").stdout.endswith("=bad, later refunds total 1 point\n")


def test_a_command_of_credits_gets_the_options_before_it_and_may_be_in_any_case(cli, rw):
    cli("credits", *CUSTOMER, "--json", " Grant", "25")
    assert rw.balance(account=CUSTOMER[1]).remaining_points == 25
    for typed in (["credits"], ["credits", "balance"]):
        assert cli(*typed, *CUSTOMER).stdout.startswith("Balance   25 points\n")


@pytest.mark.slow
def test_cost_shows_and_exports_spend_and_adjustments(cli, rw, server):
    for id, team, usd in (("a", "=1+1", "3"), ("b", "Zürich", "0.00001876875")):
        rw.reporter(rw.create_run("llm", id=id, tags={"Team": team}).id).spend(usd)
    # The address comes first, and must still reach the subcommand.
    cli.variables["RUNWATCH_ADDRESS"] = "no address"
    told = cli("--address", server.address, "cost", "adjust", "a", "-1.5", "--reason", "credit")
    assert "adjusted by -$1.50" in told.stdout
    cli.variables["RUNWATCH_ADDRESS"] = server.address

    assert cli("cost", "--month", "all", "--by", " TAG: Team").stdout.splitlines() == [
        "All time (UTC)",
        "TAG:Team    COST  OPERATIONS",
        "=1+1       $1.50           1  " + "█" * 30,
        "Zürich    <$0.01           1  ▏",
        "Total      $1.50           2",
    ]
    exported = cli("cost", "--start", "1h", "--by", "tag:Team", "--csv", PYTHONIOENCODING="ascii")
    assert [(row["tag:Team"], row["cost_usd"]) for row in rows(exported.stdout)] == [
        ("'=1+1", "1.500000"),
        ("Zürich", "0.000019"),
    ]
    newest, oldest = rows(cli("list", "--csv").stdout)
    assert (json.loads(newest["tags"]), oldest["adjustment_usd"]) == (
        {"Team": "Zürich"},
        "-1.500000",
    )
    assert cli("events", "b").stdout.endswith("spent $0.00001876875\n")


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1", "@A1", " =1", "\t1", "\uff1d1", "'a", "007", "1e5", "1" * 16]
)
def test_text_that_a_spreadsheet_would_change_is_marked(text, capsys):
    spreadsheet.show(["text", "plain", "number"], [[text, 'a,"b"\n12', Decimal("-1E-7")]])
    (row,) = rows(capsys.readouterr().out)
    assert row == {"text": f"'{text}", "plain": 'a,"b"\n12', "number": "-0.0000001"}


@pytest.mark.parametrize(
    "typed", ["2026-03", " 2026/3 ", "03/2026", "3.2026", "MAR 2026", "March, 2026"]
)
def test_a_month_is_read_as_people_write_it_and_ends_after_the_clocks_change(typed):
    period = periods.period_options(month=typed, time_zone="europe/paris")
    assert (period.start.astimezone(UTC), period.end.astimezone(UTC), period.title) == (
        datetime(2026, 2, 28, 23, tzinfo=UTC),
        datetime(2026, 3, 31, 22, tzinfo=UTC),
        "March 2026 (Europe/Paris)",
    )


def test_last_month_ends_where_this_one_begins():
    this, last = periods.period_options(), periods.period_options(month="last")
    assert last.start < last.end == this.start <= datetime.now(UTC) < this.end


@pytest.mark.parametrize("typed", ["", "11", "2026", "2026-13", "26-11", "2026-11-01", "9999-12"])
def test_what_is_no_month_is_refused(typed):
    with pytest.raises(typer.BadParameter, match="2026-11 or"):
        periods.period_options(month=typed)


def test_a_time_without_a_zone_is_in_the_reports():
    period = periods.period_options(
        start="2026-03-01", end="2026-03-02T00:00Z", time_zone="Asia/Kolkata"
    )
    assert period.start == datetime(2026, 2, 28, 18, 30, tzinfo=UTC)
    assert period.title == "From 2026-03-01 until 2026-03-02 05:30 (Asia/Kolkata)"


@pytest.mark.parametrize("typed", ["-4.03", "-$4.03", "$-4.03", "\N{MINUS SIGN}4.03"])
def test_a_negative_amount_is_read_as_people_write_it(typed):
    assert parsers.signed_money(typed) == "-4.03"
