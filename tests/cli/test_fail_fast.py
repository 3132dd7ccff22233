"""`wait --fail-fast`."""

import pytest

from runwatch import Spec

pytestmark = pytest.mark.slow


def test_a_sized_groups_first_failure_ends_the_wait_and_a_rerun_stands_in_for_it(cli, rw):
    rw.set_group("g", size=3)
    rw.create_batch(Spec.run(id=id, group="g") for id in ("good", "bad"))
    rw.reporter("good").succeed()
    waiting = cli.start("wait", "--group", "g", "--fail-fast")
    assert waiting.stdout.readline().startswith("good")
    rw.reporter("bad").fail("oom")
    stdout, stderr = waiting.communicate()
    assert (waiting.returncode, stdout.split()[:2]) == (1, ["bad", "failed"])
    assert "stopped waiting at a failure" in stderr
    cli("wait", "--group", "g", "--fail-fast", code=1)

    again = rw.rerun("bad").id
    waiting = cli.start("wait", "--group", "g", "--fail-fast")
    assert waiting.stdout.readline()
    rw.reporter(again).succeed()
    rw.reporter(rw.create_run(group="g").id).succeed()
    assert waiting.wait(30) == 0


def test_a_deleted_failure_ends_the_wait_unless_it_was_rerun(cli, rw):
    rw.create_batch(Spec.run(id=id, group="g") for id in "abc")
    rw.cancel("a")
    rw.rerun("a")
    rw.purge("a")
    cli("wait", "--group", "g", "--fail-fast", "--timeout", "0", code=124)
    rw.cancel("b")
    rw.purge("b")
    told = cli("wait", "--group", "g", "--fail-fast", code=1).stderr
    assert "deleted did not succeed: 1 cancelled" in told


def test_any_ending_but_success_ends_a_wait_for_ids(cli, rw):
    rw.create_batch(Spec.run(id=id) for id in "ab")
    terminal = cli.on_terminal("wait", "a", "b", "--fail-fast")
    terminal.expect("2 queued")
    rw.cancel("b")
    assert terminal.finish() == 1
    assert terminal.frame.split()[:2] == ["b", "cancelled"]
    assert rw.get("a").state == "queued"
