"""What the page shows of work that is stopping, and after that."""

import pytest
from playwright.sync_api import expect

from tests.lifecycle import work as w
from tests.limits.test_stalls import stall
from tests.support.api import Api

pytestmark = pytest.mark.slow


@pytest.fixture
def api(site, workspace):
    with Api(site.address, workspace, site.token) as connected:
        yield connected


def test_an_operation_stays_live_until_its_worker_has_stopped_and_beyond(api, visitor, page):
    def report(update):
        api.report("a", update, claim_token=token)

    api.create("a", locks=["x"], policy={"budget_usd": "1", "cancel_grace": {"seconds": 600}})
    token = api.Claim(lease={}).claim_token
    api.Append(id="a", claim_token=token, chunks=[{"text": "first"}])
    report(w.REQUEUE)
    token = api.Claim(lease={}).claim_token
    report({"spend": {"add_usd": "1"}})
    api.create("both", locks=["x", "y"])
    api.Claim(lease={})
    api.create("small", locks=["y"])
    rerun = api.Rerun(id="a").operation.id
    visitor.open("operations")
    for id, told in {
        "a": "Winding down",
        "both": "Lock x is held by a, which is winding down",
        "small": "Lock y is kept for both",
        rerun: "Waiting for its original, a, to wind down",
    }.items():
        expect(visitor.row(id)).to_contain_text(told)

    visitor.open("operations/a")
    expect(visitor.card("Status")).to_contain_text("Winding down: Its worker may take until")
    report({"spend": {"add_usd": "2"}})
    last = {"chunks": [{"text": "saved\n"}], "points": [{"name": "loss", "value": 0.5}]}
    api.Append(id="a", claim_token=token, **last)
    expect(visitor.stat("Cost so far")).to_contain_text("$3.00")
    expect(visitor.card("Cost")).to_contain_text("Of which reported late$2.000000")
    lines = page.get_by_role("log").locator("div")
    expect(lines).to_have_text(["first", "Another claim of attempt 1", "saved"])
    expect(visitor.card("Metrics")).to_contain_text("loss")
    report(w.RELEASE)
    report({"spend": {"add_usd": "0.25"}})
    expect(visitor.stat("Cost")).to_contain_text("$3.25")
    expect(visitor.card("Status")).not_to_contain_text("Winding down")
    expect(visitor.card("History").get_by_role("listitem")).to_contain_text(
        ["Late spend$0.25", "Released", "Late spend$2.00", "began to wind down"]
    )


def test_a_retry_says_that_it_waits_for_its_stalled_attempt(api, visitor):
    token = stall(api)
    visitor.open("operations/op")
    expect(visitor.card("Status")).to_contain_text("Waiting for its stalled attempt to stop")
    api.report("op", w.RELEASE, claim_token=token)
    expect(visitor.card("History").get_by_role("listitem")).to_contain_text(
        ["Released", "Queued for a retrystalled · began to wind down"]
    )


def test_a_machine_whose_lease_ran_out_counts_in_the_cost_of_the_next_attempt(api, rw, visitor):
    api.create("a", job={}, policy={"max_attempts": 2, "retry_delay": {"nanos": 1000}})
    token = api.Claim(lease={"duration": {"seconds": 1}}).claim_token
    api.report("a", {"machine_up": {"cost_per_hour": "3600"}}, claim_token=token)
    token = api.Claim(lease={}, wait_seconds=30).claim_token
    api.report("a", {"machine_up": {"cost_per_hour": "0"}}, claim_token=token)
    cost = rw.get("a").cost_usd
    assert cost >= 1
    visitor.open("operations/a")
    expect(visitor.card("Cost")).to_contain_text(f"Total${cost:.6f}")
