"""The pages on limits, trees, money, usage and erasing, run as they are."""

import pytest

from tests.support.docs import blocks
from tests.support.shell import run_script

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

# A page's sample of output may come from a command that only its text names.
_SAMPLED = {"usage": "runwatch cost --month 2025-03 --by day\n"}


@pytest.mark.parametrize("name", ["limits", "trees", "money", "usage", "erasing"])
def test_the_examples_run_and_print_what_the_page_shows(name, server, workspace, tmp_path):
    page = f"docs/{name}.md"
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    script = "".join(["python -W error page.py\n", *blocks(page, "sh"), _SAMPLED.get(name, "")])
    printed = run_script(
        script, tmp_path, RUNWATCH_ADDRESS=server.address, RUNWATCH_WORKSPACE=workspace
    )
    assert printed
    assert all(sample in printed for sample in blocks(page, "text"))
