"""create, cancel, approve, reject and credits."""

import json
import re
from datetime import timedelta

import pytest

from runwatch import Policy, Spec


def test_create_prints_the_id_of_what_its_flags_describe(cli, rw, tmp_path):
    (file := tmp_path / "input.json").write_text('{\n"city": "Zürich"}', "utf-16", newline="\r\n")
    flags = (
        "--group g --tag team=ml --budget $20 --max-runtime 1h30m --max-attempts 3 "
        "--retry-delay 90 --capacity-wait 2h --deadline 1d --cancel-grace 10s"
    )
    (id,) = cli("create", "JOB", "train", "--input-file", file, *flags.split()).stdout.splitlines()
    job = rw.get(id)
    assert (job.kind, job.name, job.group_id, job.tags) == ("job", "train", "g", {"team": "ml"})
    assert job.input == {"city": "Zürich"}
    assert job.policy == Policy(
        budget_usd="20.000000",
        max_runtime=5400,
        max_attempts=3,
        retry_delay=90,
        capacity_wait=7200,
        timeout=timedelta(days=1),
        cancel_grace=10,
    )


@pytest.mark.slow
def test_a_lone_word_is_a_kind_or_else_the_name_of_a_run(cli, rw):
    cli("create", "job", "--id", "j")
    cli("create", "resize", "--id", "r", "--input-file", "-", input="[1]")
    assert [(found.kind, found.name) for found in rw.list()] == [("run", "resize"), ("job", "")]
    assert rw.get("r").input == [1]


@pytest.mark.slow
def test_a_grant_is_credited_once_and_a_cancel_refunds(cli, rw):
    for _ in range(2):
        cli("credits", "grant", "25", "--request-id", "payment-1")
    cli("create", "generation", "--id", "g", "--images", "4", "--points-per-image", "2.5")
    assert cli("credits").stdout.splitlines()[0] == "Balance   15 points"
    assert "0 points, 10 points refunded" in cli("cancel", "g").stdout
    assert rw.balance().remaining_points == 25


@pytest.mark.slow
def test_cancel_records_why_and_leaves_finished_work_alone(cli, rw):
    rw.create_batch([Spec.run(id="r"), Spec.run(id="done"), *[Spec.job(group="g")] * 2])
    rw.reporter("done").succeed()
    told = cli("cancel", "r", "--reason", "wrong data", "--on-behalf-of", "finance").stdout
    assert "cancelled by finance: wrong data" in told
    assert "r had already been cancelled by finance: wrong data" in cli("cancel", "r").stderr
    assert "already ended, as succeeded" in cli("cancel", "done").stderr
    assert json.loads(cli("cancel", "--group", "g", "--json").stdout)["counts"] == {"cancelled": 2}


@pytest.mark.slow
def test_a_second_question_is_answered_only_by_its_key(cli, rw):
    cli("create", "run", "--id", "r", "--approval", "Begin?")
    assert not cli("approve", "r", "--comment", "fine", "--on-behalf-of", "ada").stderr
    late = cli("approve", "r", "--comment", "agreed").stderr
    assert "already been approved by ada, so this answer was not recorded" in late
    rw.reporter("r").request_approval("wire", "Pay 400?")
    assert "'Pay 400?', add --key wire" in cli.refused("approve", "r", code=2)
    assert "approval_rejected" in cli("reject", "r", "--key", "wire").stdout
    decisions = [(asked.decision, asked.comment) for asked in rw.get("r").run.approvals]
    assert decisions == [("approved", "fine"), ("rejected", "")]


@pytest.mark.slow
def test_a_rerun_takes_a_budget_and_says_if_there_is_no_checkpoint(cli, rw):
    rw.create_batch([Spec.run(id=id) for id in ("unsaved", "saved")])
    rw.reporter("saved").save_checkpoint(1)
    for id in ("saved", "unsaved"):
        rw.reporter(id).fail("broken")
    heading, *rows = cli("list", "--order", "Ended").stdout.splitlines()
    assert ("ENDED" in heading, [row.split()[0] for row in rows]) == (True, ["unsaved", "saved"])
    assert "use one of created, ended" in cli.refused("list", "--order", "cost", code=2)
    shown = cli("get", "saved").stdout
    assert re.search(r"Time +\d+s queued, \d+s running\n.*Saved +a checkpoint", shown, re.S)

    told = cli("rerun", "saved", "unsaved", "--from-checkpoint", "--budget", "$5")
    reruns = list(map(rw.get, told.stdout.split()))
    assert [(one.has_checkpoint, one.policy.budget_usd) for one in reruns] == [
        (True, 5),
        (False, 5),
    ]
    (remark,) = told.stderr.splitlines()
    assert f"unsaved has no checkpoint, so {reruns[1].id} starts from the beginning" in remark


def test_create_sets_priority_locks_and_account(cli, rw):
    flags = ("--priority", "-5", "--lock", "volume:a", "--lock", " b ", "--account", "auth0|1")
    job = rw.get(cli("create", "job", *flags).stdout.strip())
    assert (job.priority, set(job.locks), job.account) == (-5, {"volume:a", "b"}, "auth0|1")
