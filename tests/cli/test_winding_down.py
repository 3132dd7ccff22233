"""What the commands show between an ending and the moment that the worker has stopped."""

import csv
import io
import re
from decimal import Decimal

import pytest

from runwatch._frontend import formatting
from runwatch.cli.views import advice, live_table
from runwatch.v1.operation_pb2 import Operation
from tests.lifecycle import work as w
from tests.support.api import Api
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

GRACE = {"cancel_grace": {"seconds": 600}}


@pytest.fixture
def api(server, workspace):
    with Api(server.address, workspace) as connected:
        yield connected


def spend(usd):
    return {"spend": {"add_usd": usd}}


def overspend(api, id, policy=GRACE, **spec):
    """Returns the claim token of work that its budget has ended, at a cost of a dollar."""
    spec |= {"id": id, "policy": {"budget_usd": "1", **policy}}
    token = api.Create(spec=spec, lease={"worker": "w"}).claim_token
    api.report(id, spend("1"), claim_token=token)
    return token


def test_every_view_has_the_whole_cost_and_the_history_tells_how_the_work_stopped(cli, api):
    token = overspend(api, "a", group_id="g")
    for update in (spend("2"), w.ARTIFACT, w.CHECKPOINT):
        api.report("a", update, claim_token=token)
    shown = cli("get", "a").stdout
    assert re.search(r"\nWorker    winding down until \S+ \(in \w+\) at the latest\n", shown)
    assert "Cost      $3.00 so far, $2.00 of it reported after the ending, budget" in shown
    for lines in (cli("list").stdout, cli("wait", "a", code=1).stdout):
        assert re.search(r"\$3\.00 .*winding down until \S+, budget_reached", lines)
    assert "done, 1 winding down" in cli("group", "g").stdout
    for update in (w.RELEASE, spend("0.25")):
        api.report("a", update, claim_token=token)
    assert "$3.25" in cli("cost").stdout
    (row,) = csv.DictReader(io.StringIO(cli("list", "--csv").stdout))
    assert (Decimal(row["cost_usd"]), Decimal(row["late_spend_usd"])) == (1, Decimal("2.25"))
    assert [line.partition("$")[2] for line in cli("events", "a").stdout.splitlines()[-5:]] == [
        "3.00  late spend totals $2.00",
        "3.00  artifact log",
        "3.00  checkpoint saved",
        "3.00  released: its worker has stopped",
        "3.25  late spend totals $2.25",
    ]
    overspend(api, "b", {"cancel_grace": {"nanos": 1_000_000}})
    eventually(lambda: not api.get("b").HasField("winding_down_until"))
    assert cli("events", "b").stdout.endswith("its time to wind down ran out\n")


def test_the_whole_cost_keeps_every_digit():
    operation = Operation(cost_usd="99999999999.999999", late_spend_usd="0.000000000000000001")
    assert formatting.cost(operation) == "$99,999,999,999.999999000000000001"


def test_the_table_counts_late_spend_once_and_follows_the_release(cli, api, rw):
    tokens = {"old": overspend(api, "old", group_id="g")}
    api.report("old", spend("2"), claim_token=tokens["old"])
    api.create("last", group_id="g")
    terminal = cli.on_terminal("watch", "--group", "g")
    terminal.expect("Cost $3.00")
    tokens["a"] = overspend(api, "a", group_id="g")
    # These push the earlier endings out of the table's rows, but not out of its totals.
    for number in range(live_table._ENDINGS_KEPT):
        rw.cancel(rw.create_run(id=f"filler-{number}", group="g").id)
    tokens["b"] = overspend(api, "b", group_id="g")
    for id, token in [*tokens.items()] * 2:
        api.report(id, spend("10"), claim_token=token)
    eventually(lambda: all(t in terminal.frame for t in ("Cost $65.00", "$21.00  winding down")))
    api.report("b", w.RELEASE, claim_token=tokens["b"])
    eventually(lambda: all(t in terminal.frame for t in ("3 failed", "$21.00  budget_reached")))


def test_waiting_work_says_that_it_waits_for_a_winding_down_or_a_kept_lock(api):
    def told(id):
        return formatting.reason(api.get(id)), advice.next_action(api.get(id))

    overspend(api, "a", locks=["x"])
    api.create("both", locks=["x", "y"])
    assert told("both") == (
        "x is held by a, which is winding down",
        "The lock is free once its holder has stopped: runwatch wait both",
    )
    api.Claim(lease={})
    api.create("small", locks=["y"])
    assert told("small") == (
        "y is kept for both",
        "Let both go first, since it needs several locks: runwatch wait small",
    )
    assert told(rerun := api.Rerun(id="a").operation.id) == (
        "its original, a, is winding down",
        f"It can start once its original has stopped: runwatch wait {rerun}",
    )


def test_a_purge_leaves_work_that_winds_down_and_its_preview_covers_what_may_stop(cli, api):
    tokens = [overspend(api, id, group_id="g") for id in "ab"]
    terminal = cli.on_terminal("purge", "--group", "g")
    terminal.expect("Erase?")
    assert "This erases 2 operations" in terminal.text
    assert "it leaves any that is still winding down: 2 just now" in terminal.text
    api.report("a", w.RELEASE, claim_token=tokens[0])
    terminal.type("y\n")
    assert terminal.finish() == 1
    assert "Erased 1 operation." in terminal.text
    assert "1 left that had not finished or wound down" in terminal.text


def test_logs_tell_the_claims_of_one_attempt_apart(cli, api):
    api.create("a")
    for text in "xy":
        token = api.Claim(lease={}).claim_token
        api.Append(id="a", claim_token=token, chunks=[{"text": text}] * 2)
        api.report("a", w.REQUEUE, claim_token=token)
    logs = cli("logs", "a")
    assert (logs.stdout, logs.stderr) == (
        "xxyy",
        "runwatch: another claim of attempt 1 begins here\n",
    )
