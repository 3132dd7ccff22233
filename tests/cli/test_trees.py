"""Trees in get, list, wait, cancel, cost and purge, and an exec inside an exec."""

import re
import sys

import pytest

from runwatch import Policy, Spec
from runwatch.cli.views import live_limits, terminal
from runwatch.cli.views.live_table import LiveTable
from tests.support.servers import RUNWATCH, eventually

pytestmark = pytest.mark.slow

_COUNTS_SIGTERMS = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
print("ready", flush=True)
signal.sigwait({signal.SIGTERM})
print("twice" if signal.sigtimedwait({signal.SIGTERM}, 0.3) else "once")
"""


def drawn(cli, id):
    return [" ".join(line.split()) for line in cli("get", id).stdout.splitlines()]


def test_get_draws_what_is_urgent_and_folds_the_rest(cli, rw):
    rw.create_run("top", id="top", policy=Policy(budget_usd=2))
    rw.create_batch(Spec.run("[red]", id=f"c{n:03}", parent="top") for n in range(150))
    rw.create_run("leaf", id="leaf", parent="c149")
    rw.reporter("leaf").add_spend("0.25")
    rw.reporter("c000").fail("broken", "\x1b[2J")
    rw.reporter("c001").add_spend("0.5")
    rw.reporter("c001").succeed()
    lines = drawn(cli, "top")
    assert "Tree $0.75 in all so far, budget $2.00" in lines
    tree = lines[lines.index("ID NAME STATE COST DETAIL") + 1 :]
    assert tree[1:4] == [
        r"├ c000 [red] failed $0.00 broken: \x1b[2J",
        "├ c149 [red] queued $0.2500 below: 1 running",
        "│ └ leaf leaf running $0.2500",
    ]
    assert tree[25:] == ["└ 127 more (126 queued, 1 succeeded; $0.5000): runwatch list --root top"]
    assert "Root top (top, queued, $0.75 in all so far, budget $2.00)" in drawn(cli, "leaf")
    assert "$0.7500 with 151 below" in cli("list", "--roots-only").stdout
    assert re.search(r"top +\$0.75", cli("cost", "--by", "root-name").stdout)
    assert "--root" in cli.refused("list", "--root", "c149", code=2)


def test_finished_work_with_unfinished_descendants(cli, rw):
    rw.create_run(id="top")
    cli("create", "run", "--id", "middle", "--parent", "top")
    rw.create_run(id="leaf", parent="middle")
    for id in ("middle", "top"):
        rw.reporter(id).succeed()
    assert "--parent" in cli.refused("create", "run", "--parent", "top", code=3)
    assert "below it: 2 just now" in cli("purge", "--root", "top", code=2).stderr
    assert "1 queued" in cli("wait", "--tree", "middle", "--timeout", "0", code=124).stderr
    waiting = cli.start("wait", "--tree", "top")
    assert "this stops 1 below top: 1 queued" in cli("cancel", "top").stderr
    assert "did not succeed: 1 cancelled" in waiting.communicate()[1]
    assert waiting.returncode == 1
    rw.purge("middle")
    assert "Parent middle (deleted)" in drawn(cli, "leaf")
    assert drawn(cli, "top")[-1].endswith("1 cancelled; $0.00), deleted or below deleted work")
    cli("wait", "--root", "top", code=1)


def test_a_rerun_stands_in_for_a_branch(cli, rw):
    rw.create_batch(
        [Spec.run(id="top"), Spec.run(id="a", parent="top"), Spec.run(id="b", parent="a")]
    )
    rw.reporter("a").fail("broken")
    for flag in ("--tree", "--root", "--parent"):
        cli("wait", "--fail-fast", flag, "top", code=1)
    for id in (rw.rerun("a").id, "top"):
        rw.reporter(id).succeed()
    for flag in ("--tree", "--root", "--parent"):
        cli("wait", "--fail-fast", flag, "top")
    rw.purge(ids=["a", "b"])
    cli("wait", "--tree", "top")


def test_a_rerun_outside_the_tree_stands_in_for_nothing(cli, rw):
    rw.create_batch([Spec.run(id="top"), Spec.run(id="a", parent="top")])
    rw.reporter("a").fail("broken")
    rw.reporter("top").succeed()
    assert "is outside the tree of top" in cli("rerun", "a").stderr
    for flags in (["--tree"], ["--parent"], ["--fail-fast", "--parent"]):
        cli("wait", *flags, "top", code=1)


def test_the_live_table_follows_a_parents_total(rw):
    rw.create_run(id="top")
    table, console = LiveTable(), terminal.console()
    table.add(next(rw.events("top")).proto)
    rw.reporter(rw.create_run(parent="top").id).add_spend(3)
    with console.capture() as frames:
        with live_limits.refreshed(table, rw, None):
            console.print(table)
        console.print(table)
    assert frames.get().count("$3.00 with 1 below") == 1


def inside(rw, id):
    """The variables that the command of an `exec` of this job has."""
    created = rw.get(id).proto.created_at.ToJsonString()
    return {"RUNWATCH_ID": id, "RUNWATCH_CREATED_AT": created}


def test_an_inner_exec_is_a_child_where_it_can_be(cli, rw):
    def parent_of(id, *flags, **variables):
        cli("exec", "--id", id, *flags, "--", "true", **outer | variables)
        return rw.get(id).parent_id

    rw.create_job(id="outer", locks="gpu")
    outer = inside(rw, "outer")
    assert parent_of("child") == "outer"
    assert not parent_of("apart", "--no-parent")
    assert not parent_of("namesake", RUNWATCH_CREATED_AT="2020-01-01T00:00:00Z")
    assert "--lock" in cli.refused("exec", "--lock", "gpu", "--", "true", code=125, **outer)
    rw.cancel("outer")
    assert not parent_of("late")
    assert "--parent" in cli.refused("exec", "--parent", "outer", "--", "true", code=125)


def test_an_inner_line_is_resumed_under_another_exec(cli, rw):
    line = ["exec", "--id", "trial", "--name", "train", "--", "sh", "-c", "read word"]
    rw.set_group("g", budget_usd=1)
    rw.create_job(id="first", group="g")
    running = cli.start(*line, **inside(rw, "first"))
    eventually(lambda: list(rw.list(parent="first", states="running")))
    rw.create_job(id="waits", parent="first")
    rw.reporter(rw.create_run(parent="trial").id).add_spend(1)
    assert running.wait(30) == 143
    assert "Next Raise the budget: runwatch group --budget USD g" in drawn(cli, "waits")
    rw.set_group("g", budget_usd=5)
    rw.create_job(id="second")
    assert "trial goes on as" in cli(*line, input="go\n", **inside(rw, "second")).stderr
    assert rw.get(rw.get("trial").rerun_as).parent_id == "second"


@pytest.mark.parametrize("state", ["cancelled", "failed"])
def test_a_stop_from_above_reaches_the_inner_command_once(cli, rw, state):
    inner = [RUNWATCH, "exec", "--id", "inner", "--", sys.executable, "-c", _COUNTS_SIGTERMS]
    running = cli.start("exec", "--id", "outer", "--budget", "1", "--", *inner)
    running.stdout.readline()
    spender = rw.reporter(rw.create_run(parent="outer").id)
    rw.cancel("outer") if state == "cancelled" else spender.add_spend(1)
    stdout, stderr = running.communicate()
    assert (stdout, "not recorded" in stderr) == ("once\n", False), stderr
    assert rw.get("outer").tree.counts == {state: 3}
    assert not rw.get("inner").winding_down_until
