"""`--stall-timeout`, and what the commands show while a stalled attempt is stopping."""

import re

import pytest

from tests.lifecycle import work as w
from tests.limits.test_stalls import stall
from tests.support.api import Api

pytestmark = pytest.mark.slow

HANGS_ONCE = """
if [ -e "$0" ]; then echo second; exit; fi
trap 'touch "$0"; echo saved; exit' TERM
echo first; sleep 600 & wait
"""


def test_exec_stops_a_silent_command_and_runs_the_next_attempt(cli, rw, tmp_path):
    flags = "--id j --stall-timeout 3s --max-attempts 2 --retry-delay 0 --lock x --capture"
    ran = cli("exec", *flags.split(), "--", "sh", "-c", HANGS_ONCE, str(tmp_path / "saved"))
    assert ran.stdout == "first\nsaved\nsecond\n"
    assert ran.stderr.splitlines() == [
        "runwatch: stopped the command of j: stalled: "
        "The attempt had no report and no output for 3 s.",
        "runwatch: the command stalled; attempt 2 of 2 follows",
    ]
    assert rw.get("j").state == "succeeded"
    by_attempt = {1: "", 2: ""}
    for chunk in rw.output("j"):
        by_attempt[chunk.attempt] += chunk.text
    assert by_attempt == {1: "first\nsaved\n", 2: "second\n"}


def test_the_last_attempt_fails_the_job_and_is_released(cli, rw):
    cli("exec", "--id", "j", "--stall-timeout", "0.5s", "--", "sleep", "600", code=143)
    job = rw.get("j")
    assert (job.failure.code, job.winding_down_until) == ("stalled", None)


def test_output_counts_although_it_is_not_kept(cli, rw):
    dots = "for i in $(seq 20); do printf . >&2; sleep 0.2; done"
    ran = cli("exec", "--id", "j", "--stall-timeout", "2s", "--", "sh", "-c", dots)
    assert (ran.stderr, list(rw.output("j"))) == ("." * 20, [])
    assert len(list(rw.events("j"))) == 5


def test_get_and_events_tell_of_the_stalled_attempt(cli, server, workspace):
    with Api(server.address, workspace) as api:
        token = stall(api)
        shown = cli("get", "op").stdout
        assert "Reason    its stalled attempt has yet to stop\n" in shown
        assert "It is retried once its stalled attempt has stopped" in shown
        for update in (w.add_spend("2"), w.CHECKPOINT, w.RELEASE):
            api.report("op", update, claim_token=token)
    stalled, *rest = cli("events", "op").stdout.splitlines()[-4:]
    assert re.search(r"winding down until \d\d:\d\d:\d\d, its stalled attempt", stalled)
    assert [line.partition("$")[2] for line in rest] == [
        "2.00  spent $2.00",
        "2.00  checkpoint saved",
        "2.00  released: its worker has stopped",
    ]
