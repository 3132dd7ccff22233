"""wait and watch."""

import json
import re
import signal
from datetime import UTC, datetime, timedelta

import pytest

from runwatch import Client, Spec
from tests.support.servers import eventually

pytestmark = pytest.mark.slow


def test_wait_tells_each_ending_as_it_comes_and_exits_by_them_all(cli, rw):
    rw.create_batch(Spec.run(id=id, group="g") for id in "abc")
    waiting = cli.start("wait", "a", "b", "a", "--json")
    for id in "ba":
        rw.reporter(id).succeed()
        assert json.loads(waiting.stdout.readline())["id"] == id
    assert waiting.communicate(timeout=60) == ("", "")
    assert waiting.returncode == 0

    late = cli("wait", "--group", "g", "--timeout", "0.2s", code=124)
    assert late.stdout.splitlines()[-1].split()[:2] == ["c", "queued"]
    assert "1 queued" in late.stderr
    rw.cancel("c")
    cli("wait", "a,c", code=1)
    cli("wait", "a\r\nb\r\n", "--timeout", "0")
    assert "nope" in cli.refused("wait", "a", "nope", code=3)
    assert "nope" in cli.refused("wait", "--group", "nope", code=3)


def test_wait_shows_progress_on_a_terminal_and_ctrl_c_leaves_the_work_alone(cli, rw):
    rw.create_run(id="r")
    rw.reporter("r").progress(3, 10, "pages")
    before = rw.get("r")
    terminal = cli.on_terminal("wait", "r")
    terminal.expect("3/10 pages")
    terminal.type("\x03")
    assert terminal.finish() == 130
    assert terminal.frame.strip() == "runwatch: stopped waiting; the work goes on"
    assert rw.get("r") == before


def test_wait_outlasts_a_restart_on_a_restored_database(cli, start_server, workspace):
    server = start_server()
    with Client(server.address, workspace=workspace) as rw:
        rw.create_batch([Spec.run(id="a"), Spec.run(id="b")])
        rw.reporter("a").succeed()
        waiting = cli.start("wait", "a", "b", "--address", server.address)
        assert waiting.stdout.readline().startswith("a ")
        server.kill()
        assert f"cannot reach the server at {server.address}" in waiting.stderr.readline()
        cli("db", "restored", "--db", server.db)
        server.start()
        rw.reporter("b").succeed()
    stdout, stderr = waiting.communicate(timeout=60)
    assert (waiting.returncode, stdout.split()) == (0, ["b", "succeeded", "$0.00"])
    assert stderr == "runwatch: the server answers again\n"


def test_a_piped_watch_prints_each_event_at_once(cli, rw):
    rw.create_run("crawl", id="r")
    watching = cli.start("watch", FORCE_COLOR="1")
    assert watching.stdout.readline().split()[1:] == ["snapshot", "r", "queued", "$0.00", "crawl"]
    rw.reporter("r").progress(1, 2, "a\nb")
    assert watching.stdout.readline().endswith("crawl  1/2 a\\nb\n")
    watching.send_signal(signal.SIGINT)
    assert watching.communicate(timeout=60) == ("", "")
    assert watching.returncode == 130


def test_watch_replays_from_a_revision_and_says_when_time_ran_out(cli, rw):
    first = rw.create_run(id="r").revision
    rw.create_run(id="s")
    rw.cancel("r")
    replay = cli("watch", "--after", first, "--timeout", "0", "--json").stdout.splitlines()
    assert [json.loads(line)["cause"] for line in replay] == ["CAUSE_CREATE", "CAUSE_CANCEL"]
    cli("watch", "r", "--until-done", "--timeout", "0")
    cli("watch", "--until-done", "--timeout", "0", code=124)


def test_the_table_fits_thousands_of_operations_on_a_small_screen(cli, rw):
    *_, last, busy = rw.create_batch(Spec.job("shard", group="g") for _ in range(3000))
    terminal = cli.on_terminal("watch", "--group", "g", "--until-done")
    terminal.expect("3,000 queued")
    job = rw.reporter(busy)
    job.machine_up(cost_per_hour=3600, at=datetime.now(UTC) - timedelta(seconds=100))
    job.start()
    job.progress(5, 10)
    rw.reporter(last).exit(7)
    terminal.expect("━━━━━───── 5/10")
    terminal.expect("2,998 queued, 1 running, 1 failed")
    # No event says so, but the cost rises.
    eventually(lambda: len(set(re.findall(r"Cost \$(1\d\d\.\d\d), rising", terminal.text))) > 3)

    job.exit(0)
    cost = rw.cancel_group("g").cost_usd
    assert terminal.finish() == 0
    lines = terminal.frame.splitlines()
    assert lines[-2:] == ["1 succeeded, 1 failed, 2,998 cancelled", f"Cost ${cost:,.2f}"]
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
