"""The screen of workers, and what other screens say of missing workers and silent work."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.api import Api
from tests.support.servers import eventually
from tests.support.workers import SHORTAGES, arrange_shortage, listed_worker

pytestmark = pytest.mark.slow


@pytest.fixture
def api(site, workspace):
    with Api(site.address, workspace, site.token) as api:
        yield api


def test_workers_come_change_and_go(api, visitor, page):
    visitor.open()
    page.get_by_role("link", name="Workers").click()
    expect(page.get_by_role("main")).to_contain_text("No workers are here")

    api.BatchCreate(specs=[{"id": id, "name": "train"} for id in "xyz"])
    session = listed_worker(api, "a", 4, active=3, waiting=1, names=["train", "eval"])
    listed_worker(api, "b", kinds=["KIND_JOB"], tags={"gpu": "a100"})
    api.Create(lease={"worker": "c"})
    heard = re.compile("just now|s ago")
    for name, *cells in (
        ("a", "Working", "“train” or “eval”", "2 of 4 places · 1 waiting"),
        ("b", "Idle", "Any job with the tag “gpu=a100”", "0 active"),
        ("c", "Working", "Only its own work", "1 active"),
    ):
        expected = [re.compile(name), *cells, heard]
        expect(visitor.row(name).get_by_role("cell")).to_have_text(expected)

    visitor.open("operations/x")
    visitor.card("Details").get_by_role("link", name="a", exact=True).click()
    expect(visitor.row("a")).to_have_attribute("aria-current", "true")
    api.RenewSession(session_id=session, draining=True)
    expect(visitor.row("a")).to_contain_text("Draining")
    visitor.mouse.rest(visitor.row("b"))
    place = visitor.row("b").bounding_box()
    listed_worker(api, "0")
    api.RenewSession(session_id=session, gone=True)
    expect(visitor.row("a")).to_contain_text("Left this list")
    expect(page.get_by_role("main")).to_contain_text("1 new, held")
    assert visitor.row("b").bounding_box() == place
    visitor.mouse.leave()
    expect(visitor.row("a")).to_be_hidden()


def test_many_workers_come_in_pages_and_the_server_answers_for_the_rest(api, visitor, page):
    for number in range(200):
        listed_worker(api, f"w{number:03}", names=["train"])
    listed_worker(api, "z", names=["last"])
    visitor.open("workers")
    expect(page.get_by_role("main")).to_contain_text("100 workers on this page")
    visitor.button("Next page").click()
    expect(visitor.row("w100")).to_be_visible()

    api.create("a", name="trian")
    visitor.open("operations/a")
    expect(visitor.card("Status")).to_contain_text("some of those that are here take “train”")


def test_queued_work_says_why_in_the_words_of_the_command_line(site, workspace, visitor):
    status = visitor.card("Status")
    for number, case in enumerate(SHORTAGES):
        with Api(site.address, f"{workspace}-{number}", site.token) as api:
            reason = re.sub("`(.*?)`", r"“\1”", arrange_shortage(api, case))
        visitor.open("operations/job", workspace=f"{workspace}-{number}")
        expect(status).to_contain_text(reason[0].upper() + reason[1:])
        expect(status.get_by_role("link", name="See the workers")).to_be_visible()


def test_the_reason_follows_the_workers_without_an_event(api, visitor):
    session = listed_worker(api, "w", 1, names=["train"])
    api.create("a", name="train")
    visitor.open("operations/a")
    expect(visitor.card("Status")).to_contain_text("Waiting for a worker")
    api.RenewSession(session_id=session, draining=True)
    expect(visitor.card("Status")).to_contain_text("“w”, is draining")

    visitor.open()
    expect(visitor.card("Waiting")).to_contain_text("“w”, is draining")
    visitor.open("operations")
    api.RenewSession(session_id=session, gone=True)
    expect(visitor.row("a")).to_contain_text("No worker is here")
    listed_worker(api, "v", names=["eval"])
    expect(visitor.row("a")).to_contain_text("those that are here take “eval”")


def test_hung_work_is_heard_but_silent_and_talkative_work_is_not(api, visitor):
    tokens = {
        id: api.Create(
            spec={"id": id, "policy": {"stall_timeout": {"seconds": 24}}},
            lease={"worker": "w", "duration": {"seconds": 600}},
        ).claim_token
        for id in ("talks", "parent", "hung")
    }
    api.create("child", parent_id="parent")
    visitor.open("operations")

    def talk():
        api.Append(id="talks", claim_token=tokens["talks"], chunks=[{"text": "."}])
        return "Silent for" in visitor.row("hung").inner_text()

    eventually(talk)
    for id in ("talks", "parent"):
        assert "Silent" not in visitor.row(id).inner_text()

    api.Heartbeat(claim_tokens=[tokens["hung"]])
    visitor.open("operations/hung")
    status = visitor.card("Status")
    expect(status).to_contain_text(re.compile(r"Silent for \d\ds.*may hang", re.DOTALL))
    facts = r"Last heard(just now|\ds ago)Silent for\d\dsStalls after24s of silence"
    expect(visitor.card("Details")).to_contain_text(re.compile(facts))
    api.Append(id="hung", claim_token=tokens["hung"], chunks=[{"text": "."}])
    expect(status).not_to_contain_text("Silent")
    expect(status).to_contain_text("Working on w")
