"""get, events, list and group."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from google.protobuf import json_format

from runwatch import Spec
from runwatch._worker import updates
from runwatch.cli.views import terminal
from runwatch.cli.views.live_table import LiveTable
from runwatch.mcp import summaries
from runwatch.v1.event_pb2 import Event
from runwatch.v1.operation_pb2 import Operation

HOSTILE = "[red]x[/nope] :smile: \x1b]0;title\x07\x1b[2J\x9b\u202e\nforged"


def ids(result):
    return [json.loads(line)["id"] for line in result.stdout.splitlines()]


def test_get_leads_with_state_reason_cost_and_next_action(cli, rw):
    rw.create_job("train", id="j")
    job, began = rw.reporter("j"), datetime.now(UTC) - timedelta(hours=2)
    job.machine_up("gpu", cost_per_hour="2.00", at=began)
    job.machine_down(at=began + timedelta(minutes=90))
    job.fail("oom", "out of memory", next_action="Use a larger machine.")
    assert cli("get", " j\r").stdout.splitlines()[:4] == [
        "State     failed",
        "Reason    oom: out of memory",
        "Cost      $3.00",
        "Next      Use a larger machine.",
    ]


@pytest.mark.slow
def test_progress_is_shown_though_a_job_has_not_started_or_is_asked_to_stop(cli, rw):
    rw.create_run(id="top")
    for id in ("queued", "starting", "stopping"):
        rw.create_job(id=id, parent="top")
    rw.reporter("queued").requeue("no_capacity")
    rw.reporter("starting").launch()
    claim = rw.claim(ids="stopping")
    for id in ("queued", "starting"):
        rw.reporter(id).progress(3, 10, "epochs")
    claim.report(updates.progress(3, 10, "epochs"))
    rw.cancel("stopping")
    assert "Progress  3/10 epochs" in cli("get", "starting").stdout
    assert cli("get", "top").stdout.count("3/10 epochs") == 3
    listed = cli("list", "--parent", "top").stdout
    assert [line.split("  ")[-1] for line in listed.splitlines()[:0:-1]] == [
        "no capacity, 3/10 epochs",
        "3/10 epochs",
        "cancel requested, 3/10 epochs",
    ]
    table, console = LiveTable(), terminal.console()
    console.width = 160
    for job in rw.list(parent="top"):
        assert summaries.row(job.proto)["progress"]["current"] == 3
        table.add(Event(operation=job.proto))
    with console.capture() as frame:
        console.print(table)
    assert (frame.get().count("3/10 epochs"), frame.get().count("━─")) == (3, 3)
    claim.cancelled()


def test_get_prints_the_operation_as_proto3_json(cli, rw):
    rw.create_run("Zürich", id="r", input={"n": 1}, tags={"a": "b"})
    assert json_format.Parse(cli("get", "r", "--json").stdout, Operation()) == rw.get("r").proto


@pytest.mark.slow
def test_the_next_action_works_as_it_is_printed(cli, rw, workspace):
    rw.create_run(id="-r", approval_key="wire", approval_prompt="Pay?")
    cli.variables["RUNWATCH_WORKSPACE"] = "elsewhere"
    told = cli("--workspace", workspace, "get", "--", "-r").stdout
    cli(*told.partition("Next      runwatch")[2].partition("#")[0].split())
    assert rw.get("-r").state == "queued"


@pytest.mark.slow
def test_events_are_told_oldest_first(cli, rw):
    rw.create_run(id="r")
    rw.reporter("r").progress(1, 4, "pages")
    rw.reporter("r").succeed()
    lines = [line.split()[1:3] for line in cli("events", "r").stdout.splitlines()]
    assert lines == [["create", "queued"], ["report", "running"], ["report", "succeeded"]]
    printed = [json.loads(line) for line in cli("events", "r", "--json").stdout.splitlines()]
    assert printed == [json_format.MessageToDict(event.proto) for event in rw.events("r")]


@pytest.mark.slow
def test_list_takes_filters_as_people_type_them(cli, rw):
    rw.create_job("a", id="job", tags={"team": "ml"})
    rw.create_run("a", id="run", group="g")
    rw.create_run("b", id="other")
    rw.cancel("job")
    assert ids(cli("list", "--json", "--state", "Canceled,timed-out")) == ["job"]
    assert ids(cli("list", "--json", "--kind", "RUN", "--name", "a")) == ["run"]
    assert ids(cli("list", "--json", "--tag", "team = ml", "--ended-after", "1h")) == ["job"]
    assert ids(cli("list", "--json", "--limit", "2")) == ["other", "run"]
    nothing = cli("list", "--ended-before", "2001-01-01")
    assert (nothing.stdout, nothing.stderr) == ("", "runwatch: no operation matches\n")


@pytest.mark.slow
def test_a_pipe_gets_the_whole_list_and_a_terminal_a_screenful_that_fits(cli, rw):
    made = rw.create_batch(Spec.run("名" * 200, id=f"{n:0100}") for n in range(1100))
    assert [line.split()[0] for line in cli("list").stdout.splitlines()] == ["ID", *made[::-1]]

    terminal = cli.on_terminal("list")
    assert terminal.finish() == 0
    _, *rows, remark = terminal.text.splitlines()
    assert len(rows) == 50
    assert all(len(row) + row.count("名") <= 80 and "queued" in row for row in rows)
    assert "--limit" in remark

    head = cli.start("list")
    head.stdout.close()
    assert (head.wait(60), head.stderr.read()) == (141, "")


@pytest.mark.slow
def test_group_counts_its_members_and_adds_up_their_cost(cli, rw):
    for id in rw.create_batch([Spec.run(group="g")] * 3)[:2]:
        rw.reporter(id).spend("0.15")
    told = cli("group", "g").stdout
    assert "3: 1 queued, 2 running" in told
    assert "$0.30 so far" in told
    assert json.loads(cli("group", "g", "--json").stdout)["costUsd"] == "0.300000"


@pytest.mark.slow
@pytest.mark.parametrize("command", ["get r", "events r", "list", "watch r --until-done", "wait r"])
def test_markup_and_escape_codes_stay_text(cli, rw, command):
    rw.create_run("[/b]", id="r", tags={"[blink]": "\u202e"}, input=HOSTILE)
    rw.reporter("r").progress(1, 0, HOSTILE)
    rw.reporter("r").artifact("[link=x]", HOSTILE)
    rw.reporter("r").fail("e", HOSTILE, next_action=HOSTILE)
    terminal = cli.on_terminal(*command.split())
    assert terminal.finish() == command.startswith("wait")
    assert "[red]x[/nope] :smile: \\x1b" in terminal.text
    for active in ("\x1b]", "\x07", "\x1b[2J", "\x9b", "\u202e", "\nforged"):
        assert active not in terminal.raw


@pytest.mark.slow
def test_text_that_the_terminal_cannot_encode_is_spelt_out(cli, rw):
    rw.create_run("猫", id="r")
    assert "\\u732b" in cli("get", "r", PYTHONIOENCODING="ascii").stdout


def test_json_prints_whole_numbers_without_a_point(cli, rw):
    rw.create_run(id="r", input={"n": [30, 0.5, 1e300, True]})
    printed = json.loads(cli("get", "r", "--json").stdout, parse_float=str)
    assert printed["input"] == {"n": [30, "0.5", "1e+300", True]}
