import subprocess
import sys

from tests.support.docs import blocks
from tests.support.servers import clean_environment


def test_the_examples_run_in_order(server, workspace, boss):
    subprocess.run(
        [sys.executable, "-W", "error", "-c", "\n".join(blocks("docs/workers.md", "python"))],
        env=clean_environment(RUNWATCH_ADDRESS=server.address, RUNWATCH_WORKSPACE=workspace),
        check=True,
        timeout=60,
    )
    assert [op.state for op in boss.list()] == ["succeeded"] * 5
