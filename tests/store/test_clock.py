"""The stored clock's arithmetic, on readings that the test makes up."""

import pytest

from runwatch_server.common.times import DAY, SECOND
from runwatch_server.kernel import clock as clock_module
from runwatch_server.kernel.clock import Clock
from runwatch_server.sql.counter import Counter, Reading
from tests.lifecycle.work import BEGINNING, Work


class Machine:
    def __init__(self, monkeypatch):
        self.steady, self.wall = 0, BEGINNING
        monkeypatch.setattr(clock_module, "steady", lambda: self.steady)
        self.clock = Clock()
        self.counter = Counter(0, 0, "log", BEGINNING, 0, 0, 0, 0, 0, "[]", 0)

    def tick(self, seconds, *, serving=True, waited=0):
        """Lets time pass, and returns the seconds that the stored clock has moved."""
        for _ in range(round(seconds * 10)):
            self.steady, self.wall = self.steady + SECOND // 10, self.wall + SECOND // 10
            if serving:
                self.clock.note_serving()
        before = self.counter.alive_at
        asked_at = self.steady - waited * SECOND
        self.counter = self.clock.tick(self.counter, self.wall, asked_at, self.steady)
        return (self.counter.alive_at - before) / SECOND


@pytest.fixture
def machine(monkeypatch):
    made = Machine(monkeypatch)
    made.tick(0.5)
    return made


@pytest.mark.parametrize("step", [DAY, -DAY, SECOND, -SECOND])
def test_a_step_moves_the_offset_and_not_the_time(machine, step):
    machine.wall += step
    assert (machine.tick(0.5), machine.counter.clock_offset) == (0.5, -step)
    machine.wall -= step
    assert (machine.tick(0.5), machine.counter.clock_offset) == (0.5, 0)


def test_a_suspend_is_time_that_passed_and_an_outage(machine):
    assert machine.tick(3600, serving=False) == 3600
    assert machine.counter.outage_ended_at == machine.counter.alive_at
    assert machine.counter.clock_offset == 0


def test_a_database_that_an_earlier_step_left_in_the_future_goes_on(monkeypatch):
    machine = Machine(monkeypatch)
    machine.counter = machine.counter._replace(alive_at=BEGINNING + DAY)
    assert [machine.tick(0.5), machine.tick(0.5)] == pytest.approx([0, 0.5], abs=2e-6)


def test_a_dead_workers_lease_runs_out_through_slow_commits(machine):
    work = Work().wait(0.5).claim(lease=30)
    while work.state == "running":
        work.now += round(machine.tick(4, waited=4) * SECOND)
        work.slow_commit = machine.counter.stall_began_at, machine.counter.stall_ended_at
        work.wait(0)
        assert machine.counter.outage_ended_at == 0
    assert 30 < (work.now - BEGINNING) / SECOND < 45


def test_a_slow_commit_costs_no_live_worker_its_claim(machine):
    work = Work().wait(0.5).claim(lease=2)
    work.now += round(machine.tick(4, waited=4) * SECOND)
    work.slow_commit = machine.counter.stall_began_at, machine.counter.stall_ended_at
    assert work.heartbeat().state == "running"


def test_a_clock_that_is_wrong_for_one_start_passes_no_time_when_it_is_right_again(machine):
    for step in (-40 * DAY, 40 * DAY):
        machine.clock, machine.wall = Clock(), machine.wall + step
        assert machine.tick(0.5) <= 1
    assert machine.counter.clock_offset == 0


def jump(counter, wall_clock):
    return Reading(counter, "", counter.origin + 1, wall_clock).counter


@pytest.mark.parametrize("step", [0, DAY, -DAY])
def test_a_restore_jumps_past_all_the_jumps_that_it_loses(machine, step):
    machine.counter = jump(machine.counter._replace(origin=1), machine.wall)
    machine.tick(1)
    machine.wall += step
    machine.tick(1)
    backup = lost = machine.counter
    for seconds in (1, 2, 3):
        lost = jump(lost, machine.wall + seconds * SECOND)
    assert jump(backup, machine.wall + 4 * SECOND).revision > lost.revision + 100_000


def test_with_a_clock_that_is_behind_two_restores_of_one_backup_still_differ(machine):
    backup = machine.counter._replace(revision=10**15)
    first, second = (jump(backup, machine.wall + delay).revision for delay in (0, SECOND))
    assert min(first, second) >= backup.revision + 10**9
    assert abs(second - first) > 100_000
