import pytest

from tests.support.docs import blocks


@pytest.mark.slow
def test_the_examples_run_in_order(run_python, boss):
    strict = "import warnings; warnings.simplefilter('error')"
    run_python("\n".join([strict, *blocks("docs/workers.md", "python")]))
    assert sorted(op.state for op in boss.list()) == ["failed"] * 2 + ["succeeded"] * 9
