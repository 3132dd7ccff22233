"""group, rerun, and what the other commands say about limits."""

import json
import re

import pytest

from runwatch import Spec
from runwatch._frontend import formatting
from runwatch.cli.views import advice

pytestmark = pytest.mark.slow


def test_group_sets_clears_and_shows_limits(cli, rw):
    cli("group", "g", "--max-parallel", "2", "--budget", "$50", "--size", "3")
    rw.create_batch([Spec.run(id="a", group="g"), Spec.run(group="g")])
    rw.reporter("a").spend("1.25")
    assert cli("group", "g").stdout.splitlines()[2:5] == [
        "Slots     1 of 2 in use",
        "Budget    $1.25 of $50.00 used",
        "Size      2 of 3 members",
    ]
    changed = cli("group", "g", "--clear", "Budget,max-parallel", "--json")
    assert json.loads(changed.stdout)["limits"] == {"size": 3}


def test_a_pause_keeps_the_groups_slots(cli, rw):
    rw.set_group("g", max_parallel=2)
    rw.create_run(id="a", group="g")
    assert "Slots     paused, 0 of 2 still in use\n" in cli("group", "g", "--pause").stdout
    told = cli("get", "a").stdout
    assert "g is paused\n" in told
    assert "Slots     0 of 2 in use\n" in cli(*told.split("runwatch ")[1].split()[:3]).stdout
    assert rw.claim().detach()
    assert "not both" in cli.refused("group", "g", "--pause", "--resume", code=2)


def test_a_group_shows_who_changed_it_and_a_refusal_names_the_permission(cli, start_server):
    server = start_server()
    token = server.token("ci", "--allow", "submit", "--workspace", "*")
    cli.variables |= {"RUNWATCH_ADDRESS": server.address, "RUNWATCH_TOKEN": token}
    assert re.search(r"\nChanged .* by ci\n", cli("group", "g", "--budget", "5").stdout)
    assert "permission cancel" in cli.refused("group", "g", "--clear", "budget", code=3)


def test_blocked_work_says_what_blocks_it_and_what_to_do(rw):
    def told(**options):
        blocked = rw.create_job(**options).proto
        return formatting.reason(blocked), advice.next_action(blocked).partition(": ")[2]

    rw.set_group("sweep", max_parallel=1)
    rw.reporter(rw.create_job(id="train-7", group="sweep", locks="volume:a").id).start()
    assert told(group="sweep") == (
        "1 of 1 running in sweep",
        "runwatch group --max-parallel 2 sweep",
    )
    assert told(locks="volume:a") == ("volume:a is held by train-7", "runwatch wait train-7")
    rw.set_group("sweep", budget_usd=8)
    rw.reporter("train-7").spend(9)
    assert told(group="sweep") == (
        "sweep has reached its budget",
        "runwatch group --budget USD sweep",
    )


def test_waiting_for_a_group_succeeds_once_its_failures_reruns_have(cli, rw):
    rw.create_batch(Spec.run(id=id, group="g") for id in ("good", "bad"))
    rw.reporter("good").succeed()
    rw.reporter("bad").fail("oom")
    cli("wait", "--group", "g", code=1)
    (again,) = cli("rerun", "--group", "g", "--failed").stdout.split()
    assert rw.get(again).rerun_of == "bad"
    assert "nothing to rerun" in cli("rerun", "--group", "g", "--failed").stderr
    rw.reporter(again).succeed()
    assert f"oom, rerun as {again}" in cli("wait", "--group", "g").stdout
    cli("wait", "bad", code=1)
    assert cli("events", "bad").stdout.endswith(f"rerun as {again}\n")


def test_a_wrong_id_among_others_reruns_nothing(cli, rw):
    rw.create_batch([Spec.run(id="ended"), Spec.run(id="queued")])
    rw.cancel("ended")
    assert "only finished work" in cli.refused("rerun", "ended", "queued", code=3)
    assert not rw.get("ended").rerun_as


def test_a_group_that_is_short_of_its_size_has_not_succeeded(cli, rw):
    rw.set_group("g", size=2)
    rw.reporter(rw.create_run(group="g").id).succeed()
    late = cli("wait", "--group", "g", "--timeout", "0", code=124)
    assert "the time ran out with 1 of 2 members" in late.stderr
    cli("watch", "--group", "g", "--until-done", "--timeout", "0", code=124)
    assert "done, closed" in cli("cancel", "--group", "g", "--close").stdout
    assert "closed with 1 of 2 members" in cli("wait", "--group", "g", code=1).stderr


def test_the_table_shows_rates_and_follows_limits_that_make_no_event(cli, rw):
    rw.set_group("g", max_parallel=1, budget_usd=50)
    rw.create_batch(Spec.job(id=id, group="g") for id in "ab")
    rw.reporter("a").machine_up(cost_per_hour="2.40")
    terminal = cli.on_terminal("watch", "--group", "g", "--until-done")
    for shown in ("$2.40/h", "1 of 1 running in g", "Slots 1 of 1 in use", "of $50.00 used"):
        terminal.expect(shown)
    rw.set_group("g", max_parallel=0)
    terminal.expect("g is paused")
    rw.cancel("b")
    rw.reporter("a").exit(0)
    assert terminal.finish() == 0
    assert "Slots paused, 0 still in use" in terminal.frame
