"""`workers()`."""

import pytest

import runwatch
from runwatch._calls import pages
from tests.support.api import Api
from tests.support.workers import listed_worker


@pytest.fixture
def api(server, workspace):
    with Api(server.address, workspace) as api:
        yield api


def test_workers_are_read_by_name_over_pages(rw, api, monkeypatch):
    monkeypatch.setattr(pages, "_PAGE_SIZE", 2)
    api.create(name="train")
    listed_worker(api, "b", 3, active=1, waiting=1, draining=True, names=["train"])
    listed_worker(api, "c")
    api.Create(lease={"worker": "a"})
    own, named, general = rw.workers()
    assert (own.name, own.filter, general.filter.names) == ("a", None, ())
    assert (named.filter.names, named.places, named.active) == (("train",), 3, 1)
    assert (named.waiting, named.draining) == (1, True)
    assert [worker.name for worker in rw.workers(limit=1)] == ["a"]
    with pytest.raises(runwatch.InvalidField, match="limit is -1"):
        list(rw.workers(limit=-1))


def test_workers_of_other_scopes_are_read_when_asked_for(rw, api, workspace):
    api.Claim(lease={"worker": "w"}, scope={"workspace": workspace, "environment": "staging"})
    assert not list(rw.workers())
    for environment in ("staging", "*"):
        (worker,) = rw.workers(environment=environment)
        assert worker.scope.environment == "staging"
    with pytest.raises(runwatch.InvalidField):
        list(rw.workers(workspace=""))
