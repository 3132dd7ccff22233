"""The checker can fail: each test spoils a sound history in one way, and expects the blame."""

import functools
import importlib
import subprocess
import sys

import pytest

from tests.faults import history, sample, verdict
from tests.faults.checker import GUARANTEES, check
from tests.faults.spoilers.reads import cut_snapshot_of_endings
from tests.faults.spoilers.tools import SPOILERS, calls, story
from tests.support import processes
from tests.support.programs import ROOT

for area in ("reads", "claims", "money", "output", "limits", "failovers", "webhooks"):
    importlib.import_module(f"tests.faults.spoilers.{area}")


@pytest.fixture(scope="module")
def recorded_folder(tmp_path_factory):
    @functools.cache
    def record(name):
        getattr(sample, name)(folder := tmp_path_factory.mktemp(name))
        return folder

    return record


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plain", "failover"])
def test_a_sound_history_passes(recorded_folder, name):
    assert verdict.judge(recorded_folder(name)).problems == []


@pytest.mark.slow
@pytest.mark.parametrize("spoiler", SPOILERS.values(), ids=SPOILERS)
def test_a_broken_guarantee_is_named_with_its_operation(recorded_folder, spoiler):
    spoiler.spoil(recorded := history.load(recorded_folder(spoiler.sample)))
    found = check(recorded)
    blamed = [
        problem for *blame, problem in found if blame == [spoiler.guarantee, spoiler.operation]
    ]
    assert any(spoiler.words in problem for problem in blamed), found


@pytest.mark.slow
def test_a_snapshot_of_endings_may_show_a_later_adjustment(recorded_folder):
    recorded = history.load(recorded_folder("plain"))
    cut_snapshot_of_endings(recorded, story(recorded, "paid")[-1].operation.ended_revision)
    assert [found for found in check(recorded) if found.operation == "acme/main/paid"] == []


@pytest.mark.slow
@pytest.mark.parametrize("synced", [False, True])
def test_only_an_unsynced_snapshot_may_lack_work_whose_change_was_lost(recorded_folder, synced):
    recorded = history.load(recorded_folder("failover"))
    watch = next(call for call in calls(recorded, "Watch") if "kept" in call.request.filter.ids)
    # Its answer arrives late, so that only the new primary's side judges it.
    response, claimed = watch.response, story(recorded, "kept")[1]
    watch.responses = [(recorded.promotions[0].at + 1, response)]
    response.revision, response.synced = claimed.revision, synced
    del response.events[:]
    assert any("lacks it" in found.problem for found in check(recorded)) == synced


@pytest.mark.slow
def test_a_kept_history_can_be_judged_again_and_read(recorded_folder):
    folder = recorded_folder("plain")

    def run(*arguments):
        command = [sys.executable, "-m", "tests.faults.verdict", folder, *arguments]
        result = processes.run(command, cwd=ROOT)
        result.check_returncode()
        return result.stdout

    assert run() == "No violation.\n"
    told = run("acme/main/ignored")
    assert told.index("Cancel on server 0 sent") < told.index("cause: CAUSE_TIMER")


def test_every_guarantee_has_a_history_that_breaks_it():
    assert {spoiler.guarantee for spoiler in SPOILERS.values()} == set(GUARANTEES)


def test_the_manual_names_every_guarantee():
    manual = (ROOT / "docs/guarantees.md").read_text()
    assert [name for name in [*GUARANTEES, "Bounded"] if manual.count(f"\n| {name} |") != 2] == []


def test_the_checker_shares_no_code_with_the_server():
    script = "import sys, tests.faults.checker; sys.exit('runwatch_server' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0
