"""An empty value never widens a call."""

import pytest

import runwatch
from runwatch import Policy, Spec

TEXTS = ("", " \r\n", "\ufeff")
URL = "https://hooks.invalid/"


def refused(field, call, *arguments, **options):
    with pytest.raises(runwatch.InvalidField, match=f"^{field} is empty") as refusal:
        call(*arguments, **options)
    assert refusal.value.field == field


def empty_lists():
    yield "tags", {}
    for field in ("kinds", "states", "names"):
        yield from ((field, empty) for empty in ([], set(), iter(()), "", [" "]))


def test_a_call_that_erases_takes_or_discloses_work_refuses_any_empty_filter(rw):
    rw.cancel(rw.create_run("a", group="g", account="c").id)
    rw.create_run("a", group="g")
    for call, lacks in (
        (rw.purge, ()),
        (lambda **filter: rw.create_webhook(URL, **filter), ()),
        (rw.claim, ("states", "account")),
        (rw.worker, ("states", "account", "names")),
    ):
        texts = ((field, text) for field in ("group", "account") for text in TEXTS)
        for field, empty in (*empty_lists(), *texts):
            if field not in lacks:
                refused(field, call, **{"group": "g", field: empty})
    refused("names", rw.worker, "")
    assert (rw.claim(ids=[]), rw.purge(iter(()), group="g").purged) == (None, 0)
    assert [found.state for found in rw.list()] == ["queued", "cancelled"]
    assert not list(rw.webhooks())


def test_a_ticket_shows_no_more_for_an_empty_value(rw):
    refused("ids", rw.ticket, [], account="c")
    refused("group", rw.ticket, group="", account="c")
    refused("account", rw.ticket, group="g", account="")
    refused("streams", rw.ticket, "a", streams="")


@pytest.mark.parametrize("method", ["list", "watch", "as_completed", "usage"])
def test_a_read_refuses_an_empty_text(rw, method):
    for field in ("account", "group", "names", "workspace", "environment"):
        for text in TEXTS:
            refused(field, getattr(rw, method), **{field: text})


def test_a_read_takes_an_empty_list_as_left_out_and_a_create_an_empty_group(rw):
    run = rw.create_run(group="")
    assert list(rw.list(kinds=[], states=[], names=[], tags={})) == [run]


def test_an_empty_account_is_not_the_scopes_own(rw):
    rw.grant(5)
    creates = (rw.create_run, rw.create_job, rw.create_generation, rw.track, Spec.generation)
    for call in (*creates, rw.balance, rw.statement):
        refused("account", call, account="")
    for call in (rw.grant, rw.debit):
        refused("account", call, 1, account="")
    assert (rw.balance().remaining_points, list(rw.list())) == (5, [])


@pytest.mark.parametrize("text", ["", " "])
def test_an_empty_amount_is_neither_free_nor_unlimited_nor_all(rw, text):
    refused("budget_usd", Policy, budget_usd=text)
    refused("budget_usd", rw.set_group, "g", budget_usd=text)
    refused("points_per_image", rw.create_generation, points_per_image=text)
    refused("points", rw.refund, "task", text)
    refused("points", rw.reporter("task").image, 0, points=text)
    refused("cost_per_hour", rw.reporter("job").machine_up, cost_per_hour=text)


@pytest.mark.parametrize(
    "field", ["address", "workspace", "environment", "token_file", "tls_ca", "tls_cert", "tls_key"]
)
def test_an_empty_setting_is_refused_and_an_empty_variable_is_unset(server, monkeypatch, field):
    monkeypatch.setenv(f"RUNWATCH_{field.upper()}", "")
    with runwatch.Client(server.address) as rw:
        assert not list(rw.list(names="nothing has this name"))
    monkeypatch.setenv("RUNWATCH_TOKEN", "stronger")
    for kind in (runwatch.Client, runwatch.AsyncClient):
        refused(field, kind, **{"address": server.address, field: ""})
    if field in ("workspace", "environment", "token_file"):
        refused(field, rw.with_options, **{field: " "})
    if field == "address":
        refused(field, runwatch.Client, [])
