import sys

import pytest

from tests.support.docs import blocks
from tests.support.shell import run_script


@pytest.mark.slow
def test_the_examples_run_in_order(server, workspace, tmp_path):
    (tmp_path / "examples.py").write_text("\n".join(blocks("docs/output.md", "python")))
    script = "".join([f"{sys.executable} examples.py\n", *blocks("docs/output.md", "sh")])
    printed = run_script(
        script, tmp_path, RUNWATCH_ADDRESS=server.address, RUNWATCH_WORKSPACE=workspace
    )
    (view,) = blocks("docs/output.md", "text")
    assert view in printed
    assert printed.endswith("going on from null\n")
