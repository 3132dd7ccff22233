"""The methods and the commands that manage webhooks, against a receiver on loopback."""

import json

import pytest

import runwatch
from tests.support.docs import blocks
from tests.support.receivers import FLAGS, Receiver
from tests.support.servers import Server, eventually, serving
from tests.support.shell import run_script

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sender")
    with serving(Server(folder / "runwatch.db", folder, *FLAGS)) as server:
        yield server


@pytest.fixture
def receiver(other):
    with Receiver() as listening:
        yield listening
        # The receiver's port may go to another program once the test is over.
        for webhook in list(other.webhooks()):
            other.delete_webhook(webhook.id)


@pytest.fixture
def shell(server, workspace, tmp_path):
    variables = {"RUNWATCH_ADDRESS": server.address, "RUNWATCH_WORKSPACE": workspace}
    return lambda script: run_script(script, tmp_path, **variables)


def test_a_webhook_from_creation_through_failure_to_removal(rw, receiver):
    receiver.answer = lambda request: (410, {})
    webhook = rw.create_webhook(receiver.url, states="canceled", tags={"team": "a"})
    assert webhook.secret not in repr(webhook)
    assert receiver.url not in repr(webhook)
    rw.cancel(rw.create_run(id="r", tags={"team": "a"}).id)
    (request,) = receiver.wait_for(1)
    assert request.verify(webhook.secret)["data"]["operation"]["id"] == "r"
    eventually(lambda: list(rw.deliveries(webhook.id, state="FAILED")))
    (listed,) = rw.webhooks()
    assert (listed.disabled, listed.secret, listed.filter.states) == (True, "", ("cancelled",))

    receiver.answer = lambda request: (204, {})
    assert rw.redeliver(webhook.id) == 1
    eventually(lambda: [one.state for one in rw.deliveries(webhook.id)] == ["delivered"])
    assert rw.redeliver(webhook.id, request.id) == 1
    assert {again.id for again in receiver.wait_for(3)} == {request.id}
    rw.delete_webhook(webhook.id)
    assert not list(rw.webhooks())


def test_a_state_that_is_no_ending_is_sent_without_naming_a_type(other, receiver):
    other.create_webhook(receiver.url, states=["running", "failed"])
    other.reporter(other.create_run().id).start()
    assert receiver.wait_for(1)[0].json["type"] == "operation.state_changed"
    with pytest.raises(runwatch.InvalidField, match="ids is empty"):
        other.create_webhook(receiver.url, ids=[])


def test_the_commands_say_why_a_webhook_is_disabled_and_revive_it(other, receiver, shell):
    receiver.answer = lambda request: (410, {})
    added = shell(f"runwatch webhook add {receiver.url} --state failed,timed_out --tag a=b")
    _, id, _, secret = added.split()
    other.reporter(other.create_run(id="r", tags={"a": "b"}).id).fail("oom")
    assert receiver.wait_for(1)[0].verify(secret)
    eventually(lambda: next(other.webhooks()).disabled)
    receiver.answer = lambda request: (204, {})
    script = (
        f"runwatch webhook list; runwatch webhook deliveries {id}; runwatch webhook redeliver {id}"
    )
    _, webhook, _, delivery, queued = shell(script).splitlines()
    assert webhook.split()[:3] == [id, "disabled", receiver.url]
    assert "operation.ended, state failed or timed_out, tag a=b, " in webhook
    assert "410" in webhook.partition("a=b")[2]
    assert "410" in delivery.partition("operation.ended r")[2]
    assert queued == f"Queued 1 delivery; {id} is enabled."
    receiver.wait_for(2)
    printed = shell(f"runwatch webhook deliveries {id} --json; runwatch webhook remove {id}")
    assert json.loads(printed.splitlines()[0])["operationId"] == "r"
    assert not list(other.webhooks())


def test_the_list_shows_an_endpoint_that_is_being_retried_as_failing(other, receiver, shell):
    receiver.answer = lambda request: (500, {})
    id = other.create_webhook(receiver.url).id
    other.cancel(other.create_run().id)
    eventually(lambda: next(other.webhooks()).failing_since)
    _, row = shell("runwatch webhook list").splitlines()
    assert row.split()[:2] == [id, "failing"]
    assert " ago: HTTP 500" in row


def test_the_method_rotates_a_secret(rw, receiver):
    old = rw.create_webhook(receiver.url)
    new = rw.rotate_webhook_secret(old.id)
    assert old.previous_secret_expires_at is None
    assert new.previous_secret_expires_at > new.created_at
    rw.cancel(rw.create_run().id)
    (request,) = receiver.wait_for(1)
    assert request.verify(old.secret) == request.verify(new.secret)
    assert rw.rotate_webhook_secret(old.id, overlap=0).secret not in (old.secret, new.secret)


def test_the_command_rotates_a_secret(other, receiver, shell):
    id = other.create_webhook(receiver.url).id
    rotate = f"runwatch webhook rotate {id}"
    printed = shell(f"{rotate} 2>&1; runwatch webhook list; {rotate} --overlap 0 --json")
    assert printed.count("the old secret stops signing in ") == 2
    other.cancel(other.create_run().id)
    assert receiver.wait_for(1)[0].verify(json.loads(printed[printed.index("{") :])["secret"])


def test_an_empty_value_does_not_stand_for_the_default(rw, receiver):
    id = rw.create_webhook(receiver.url).id
    for call in (
        lambda: rw.redeliver(id, ""),
        lambda: list(rw.deliveries(id, state="")),
        lambda: rw.create_webhook(receiver.url, types=[]),
        lambda: rw.ticket("a", streams=""),
    ):
        with pytest.raises(runwatch.InvalidField):
            call()


def test_the_manuals_examples(receiver, shell, tmp_path):
    def examples(language):
        code = "\n".join(blocks("docs/webhooks.md", language))
        return code.replace("https://hooks.example", receiver.url)

    (tmp_path / "page.py").write_text(examples("python"))
    assert "state failed or timed_out" in shell(f"python page.py\n{examples('sh')}")
