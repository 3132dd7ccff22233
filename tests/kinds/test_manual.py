import re
import subprocess
import sys

import pytest

from runwatch.v1.failure_pb2 import Failure
from runwatch.v1.update_pb2 import Update
from runwatch_server.lifecycle import failures
from tests.support.docs import ROOT, blocks
from tests.support.servers import clean_environment


@pytest.mark.slow
@pytest.mark.parametrize("page", ["docs/lifecycle.md", "docs/money.md"])
def test_the_examples_run_in_order(page, server, workspace):
    examples = blocks(page, "python")
    assert examples
    assert all("assert " in example for example in examples)
    result = subprocess.run(
        [sys.executable, "-W", "error", "-c", "\n".join(examples)],
        env=clean_environment(RUNWATCH_ADDRESS=server.address, RUNWATCH_WORKSPACE=workspace),
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_the_lifecycle_page_names_every_update_and_every_failure_of_the_servers_own():
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs/lifecycle.md").read_text()))
    codes = {value.code for value in vars(failures).values() if isinstance(value, Failure)}
    assert {*Update.DESCRIPTOR.fields_by_name, *codes} - named == set()
