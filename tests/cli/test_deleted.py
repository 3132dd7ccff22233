"""Deleting work changes no answer."""

import pytest

from runwatch import Client, Spec
from tests.support.servers import eventually

pytestmark = pytest.mark.slow


def test_retention_changes_no_verdict_on_a_group(cli, db, start_server, workspace):
    server = start_server("--keep-events", "0.2s", "--keep-operations", "0.2s", db=db)
    cli.variables["RUNWATCH_ADDRESS"] = server.address
    with Client(server.address, workspace=workspace) as rw:
        for group in ("good", "later"):
            rw.set_group(group, size=2)
        for group in ("good", "good", "later", "bad", "unsized"):
            rw.reporter(rw.create_run(group=group).id).succeed()
        waiting = cli.start("wait", "--group", "later")
        rw.reporter(rw.create_run(group="bad").id).fail("oom")
        eventually(lambda: not list(rw.list()))
        assert rw.group("bad").deleted == {"succeeded": 1, "failed": 1}
        rw.reporter(rw.create_run(group="later").id).succeed()
    assert waiting.wait(30) == 0
    cli("wait", "--group", "good")
    cli("wait", "--group", "unsized")
    cli("watch", "--group", "good", "--until-done", "--timeout", "0")
    assert "deleted did not succeed: 1 failed" in cli.refused("wait", "--group", "bad", code=1)
    assert "cannot be rerun: 1 failed\n" in cli("rerun", "--group", "bad", "--failed").stderr
    assert "Deleted   1 succeeded, 1 failed\n" in cli("group", "bad").stdout


def test_a_purged_rerun_still_stands_in_for_its_member(cli, rw):
    rw.create_batch(Spec.run(id=id, group="g") for id in "ab")
    rw.reporter("a").fail("oom")
    rw.reporter("b").succeed()
    rw.reporter(again := rw.rerun("a").id).fail("oom")
    rw.purge(again)
    cli("wait", "--group", "g", code=1)
    rerun = cli("rerun", "a")
    assert not rerun.stderr
    rw.reporter(again := rerun.stdout.strip()).succeed()
    rw.purge(again)
    cli("wait", "--group", "g")


def test_a_rerun_of_a_success_hides_no_failure(cli, rw):
    rw.create_batch(Spec.run(id=id, group="g") for id in "ab")
    rw.reporter("a").fail("oom")
    rw.reporter("b").succeed()
    rw.reporter(rw.rerun("b").id).succeed()
    cli("wait", "--group", "g", code=1)


def test_a_repeated_correction_of_deleted_work_shows_no_false_amounts(cli, rw):
    rw.grant(5)
    rw.reporter(rw.create_generation(id="t", points_per_image=2).id).image(0, "https://x.example")
    typed = ("credits refund t --request-id one", "cost adjust t 1 --request-id two")
    for line in typed:
        assert "Cost" in cli(*line.split()).stdout
    rw.purge("t")
    for line in typed:
        assert cli(*line.split()).stdout.splitlines() == [
            "State     succeeded",
            "Note      this was recorded earlier, and t has been deleted since",
        ]
    assert rw.refund("t", request_id="one").done
