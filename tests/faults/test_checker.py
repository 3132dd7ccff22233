"""The checker can fail: each test spoils a sound history in one way, and expects the blame."""

import functools
import importlib
import pkgutil
import subprocess
import sys

import pytest

from tests.faults import history, sample, spoilers, verdict
from tests.faults.checker import GUARANTEES, check
from tests.faults.spoilers.reads import cut_snapshot_of_endings
from tests.faults.spoilers.tools import SPOILERS, call, calls, story
from tests.support import processes
from tests.support.programs import ROOT

for area in pkgutil.iter_modules(spoilers.__path__):
    importlib.import_module(f"{spoilers.__name__}.{area.name}")


@pytest.fixture(scope="module")
def recorded_folder(tmp_path_factory):
    @functools.cache
    def record(name):
        getattr(sample, name)(folder := tmp_path_factory.mktemp(name))
        return folder

    return record


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plain", "endings", "trees", "sessions", "purge", "recoveries"])
def test_a_sound_history_passes(recorded_folder, name):
    assert verdict.judge(recorded_folder(name)).problems == []


@pytest.mark.slow
@pytest.mark.parametrize("spoiler", SPOILERS.values(), ids=SPOILERS)
def test_a_broken_guarantee_is_named_with_its_operation(recorded_folder, spoiler):
    spoiler.spoil(recorded := history.load(recorded_folder(spoiler.sample)))
    found = check(recorded, [spoiler.guarantee])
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
def test_a_snapshot_of_endings_may_lack_an_adjustment_from_before_it_was_synced(recorded_folder):
    recorded = history.load(recorded_folder("plain"))
    watch, ending = call(recorded, "Watch", endings_only=True), story(recorded, "paid")[-3]
    watch.sent_at = call(recorded, "Refund").sent_at
    shown = next(event for event in watch.response.events if event.operation.id == "paid")
    shown.revision = ending.revision
    shown.operation.CopyFrom(ending.operation)
    assert check(recorded) == []


@pytest.mark.slow
def test_a_snapshot_without_its_cursor_may_count_a_child_that_a_failover_lost(recorded_folder):
    recorded = history.load(recorded_folder("recoveries"))
    watch = next(one for one in calls(recorded, "Watch") if one.request.filter.roots_only)
    watch.response.ClearField("revision")
    watch.response.synced = False
    assert check(recorded) == []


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
    manual = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("guarantees", "soak"))
    assert [name for name in [*GUARANTEES, "Bounded"] if manual.count(f"\n| {name} |") != 2] == []


def test_the_checker_shares_no_code_with_the_server():
    script = "import sys, tests.faults.checker; sys.exit('runwatch_server' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0
