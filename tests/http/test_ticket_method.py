"""`ticket` in both Python clients."""

from datetime import timedelta

import pytest

from runwatch import AsyncClient, Client, InvalidField, LimitExceeded, NotAllowed, NotFound
from tests.support.docs import blocks


def test_the_manuals_example(site, workspace, monkeypatch):
    monkeypatch.setenv("RUNWATCH_ADDRESS", site.address)
    monkeypatch.setenv("RUNWATCH_TOKEN", site.issue(workspace))
    (example,), names = blocks("docs/access.md", "python"), {}
    exec(example, names)
    names["rw"].close()
    assert names["seen"].id == names["order"].id


@pytest.mark.parametrize("subject", [{"ids": "mine"}, {"group": "mine"}, {"account": "mine"}])
async def test_a_client_with_a_ticket_follows_only_what_it_names(site, api, workspace, subject):
    async with AsyncClient(site.address, token=site.token, workspace=workspace) as rw:
        for id in ("mine", "theirs"):
            await rw.create_run(id=id, group=id, account=id)
            await rw.reporter(id).succeed(7)
        ticket = await rw.ticket(**subject, with_results=True, ttl=timedelta(hours=24))
    with Client(site.address, token=ticket) as customer:
        assert customer.result("mine") == 7
        assert [operation.id for operation in customer.list()] == ["mine"]
        with pytest.raises(NotFound):
            customer.get("theirs")
        with pytest.raises(NotAllowed):
            customer.ticket("theirs")


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"ids": []}, InvalidField, "ids is empty"),
        ({"ids": "a", "group": "g"}, InvalidField, "exactly one"),
        ({"ids": "a", "ttl": 0}, InvalidField, "ttl must be over 0"),
        ({"ids": "a", "ttl": timedelta(days=2)}, LimitExceeded, "over 24 hours"),
    ],
)
def test_a_ticket_that_cannot_be_made(site, arguments, error, cause):
    with Client(site.address, token=site.token) as rw, pytest.raises(error, match=cause):
        rw.ticket(**arguments)
