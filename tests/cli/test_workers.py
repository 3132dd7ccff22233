"""`runwatch workers`, and what the other commands say of missing workers and silent work."""

import json
import re

import pytest

from runwatch import Policy
from tests.support.api import Api
from tests.support.clock import wait_until
from tests.support.servers import eventually
from tests.support.workers import SHORTAGES, arrange_shortage, listed_worker

pytestmark = pytest.mark.slow

# The server refuses control characters in a name, but not one that reverses the text.
HOSTILE = "[red]<b>\u202e"
SPELT_OUT = r"[red]<b>\u202e"


@pytest.fixture
def api(server, workspace):
    with Api(server.address, workspace) as api:
        yield api


def cells(output):
    return [re.split(r"  +", re.sub(r"\d+s ago", "lately", line)) for line in output.splitlines()]


def test_workers_are_listed_with_what_they_take_and_how_busy_they_are(cli, api):
    assert "no worker has been heard" in cli("workers").stderr
    api.BatchCreate(specs=[{"name": "train"}] * 4)
    listed_worker(api, "a", 2, active=3, waiting=1, names=["train", "eval"])
    listed_worker(api, "b", 4, active=1, draining=True)
    listed_worker(api, "c", kinds=["KIND_JOB"], names=["n"], group_id="g", tags={"gpu": "a100"})
    api.Create(lease={"worker": "d"})
    assert cells(cli("workers").stdout) == [
        ["NAME", "STATE", "ACTIVE", "WAITING", "PLACES", "HEARD", "TAKES"],
        ["a", "full", "3", "1", "2", "lately", "train or eval"],
        ["b", "draining", "1", "0", "4", "lately", "any work"],
        [
            "c",
            "idle",
            "0",
            "0",
            "-",
            "lately",
            "any job named n in the group g with the tag gpu=a100",
        ],
        ["d", "working", "1", "0", "-", "lately", "only its own work"],
    ]
    first, second = map(json.loads, cli("workers", "--json", "--limit", "2").stdout.splitlines())
    assert (first["filter"], first["waiting"]) == ({"names": ["train", "eval"]}, 1)
    assert (second["filter"], second["draining"]) == ({}, True)


def test_many_scopes_get_a_column_and_a_terminal_gets_a_screenful(cli, api, workspace):
    api.Claim(lease={"worker": "a"}, scope={"workspace": workspace, "environment": "staging"})
    assert cells(cli("workers", "--environment", "*").stdout)[1][:2] == [
        f"{workspace}/staging",
        "a",
    ]
    for number in range(51):
        listed_worker(api, f"w{number:02}")
    terminal = cli.on_terminal("workers")
    assert terminal.finish() == 0
    assert re.search("w49 .*\n.*the first 50 by name", terminal.text)
    assert len(cli("workers").stdout.splitlines()) == 52


def test_a_workers_words_stay_text(cli, api):
    listed_worker(api, HOSTILE, names=[HOSTILE])
    api.create("a", name="other")
    for words, count in ((["workers"], 2), (["get", "a"], 1)):
        terminal = cli.on_terminal(*words)
        assert terminal.finish() == 0
        assert terminal.text.count(SPELT_OUT) == count
        assert "\u202e" not in terminal.raw


@pytest.mark.parametrize("case", SHORTAGES)
def test_get_says_why_no_worker_takes_it(cli, api, case):
    reason = arrange_shortage(api, case)
    shown = cli("get", "job").stdout
    assert f"Reason    {reason}\n" in shown
    assert re.search("Next .*[Ss]tart a.* worker.*: runwatch workers\n", shown)


@pytest.mark.parametrize("worker", [{}, {"places": 2, "active": 2, "waiting": 1}])
def test_a_worker_can_take_it_only_while_one_has_room_and_it_is_due(cli, api, rw, worker):
    api.BatchCreate(specs=[{}] * 2 if worker else [{"id": "x"}])
    listed_worker(api, "w", **{"active": 1} | worker)
    api.create("a")
    assert "Next      A worker can take it: runwatch wait a\n" in cli("get", "a").stdout
    rw.reporter("a").requeue(after=3600)
    assert "Next      It is due in " in cli("get", "a").stdout


def test_a_missing_worker_is_told_beside_other_reasons_and_not_for_other_takers(cli, api, rw):
    rw.reporter(rw.create_job(id="held").id).requeue("no_capacity")
    assert "no capacity\n          no worker is here\n" in cli("get", "held").stdout
    rw.create_run(id="asks", approval_key="k")
    assert "Reason    no worker is here" in cli("approve", "asks").stdout
    rw.create_run(id="celery", tags={"runwatch.scheduler": "celery"})
    assert "Its scheduler can take it" in cli("get", "celery").stdout
    cli("exec", "--id", "held", "true")
    assert rw.get("held").state == "succeeded"


def test_beyond_one_page_of_workers_the_server_decides(cli, api):
    for number in range(200):
        listed_worker(api, f"w{number}", names=["train"])
    listed_worker(api, "z", names=["last"])
    api.BatchCreate(specs=[{"id": name, "name": name} for name in ("last", "trian")])
    assert "A worker can take it" in cli("get", "last").stdout
    assert "some of those that are here take `train`" in cli("get", "trian").stdout


def test_a_live_table_follows_the_workers(cli, api):
    api.create("a", name="x")
    terminal = cli.on_terminal("wait", "a")
    terminal.expect("no worker is here")
    listed_worker(api, "w", names=["y"])
    terminal.expect("no worker has asked for `x`")


def test_silence_is_told_apart_from_a_heartbeat(cli, api, rw):
    policy = Policy(stall_timeout=3600)
    rw.create_run(id="a", policy=policy)
    token = api.Claim(lease={"worker": "w"}).claim_token
    wait_until(api.get("a").last_active_at, 3)
    api.Heartbeat(claim_tokens=[token])
    shown = cli("get", "a").stdout
    heard, silent = re.search(r"last heard (\d+)s ago\nSilent    for (\d+)s", shown).groups()
    assert int(silent) >= int(heard) + 2
    assert "Stalls    after 1h of silence" in shown
    assert "may hang" not in shown

    api.create("child", parent_id="a")
    assert "Silent" not in cli("get", "a").stdout
    api.Cancel(id="child")
    assert "Silent" in cli("get", "a").stdout
    api.report("a", {"request_approval": {"key": "k"}}, claim_token=token)
    assert "Silent" not in cli("get", "a").stdout


def test_a_long_silence_is_shown_everywhere_until_there_is_output(cli, api):
    cli.setup = "from runwatch._frontend import silence; silence._LONG_SECONDS = 3"
    api.create("root")
    api.create("a", parent_id="root")
    api.report("a", {"start": {}})
    terminal = cli.on_terminal("watch", "a")
    terminal.expect("silent for")
    assert re.search(r"Reason    silent for \d+s\n(.*\n)*Next .*may hang", cli("get", "a").stdout)
    assert "silent for" in cli("list").stdout
    assert "silent for" in cli("get", "root").stdout
    assert "silent" not in cli("events", "a").stdout

    def speaks():
        api.Append(id="a", chunks=[{"text": "alive\n"}])
        return "running" in terminal.frame and "silent" not in terminal.frame

    eventually(speaks)
