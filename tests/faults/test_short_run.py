import pytest

from tests.faults import injection, rounds
from tests.faults.verdict import judge


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_guarantees_hold_through_every_kind_of_fault(backend, tmp_path, program):
    program("prlimit")
    rounds.play(backend, tmp_path, seed=1, seconds=20)
    verdict = judge(tmp_path)

    assert not verdict.problems, f"the history is in {tmp_path}"
    kinds = {fault.__name__ for track in injection.tracks(backend) for fault in track}
    assert set(verdict.faults) == kinds
    assert verdict.figures["writes"] > 300
    assert all(verdict.figures.values()), verdict.figures
    # That would be the harness's own mistake, and work that it never tried.
    assert "INVALID_FIELD" not in verdict.refusals
