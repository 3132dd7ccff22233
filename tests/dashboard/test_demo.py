"""`runwatch demo --web`."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.dashboard.visitor import Visitor
from tests.support.programs import ROOT
from tests.support.servers import RUNWATCH, clean_environment


@pytest.mark.slow
def test_the_demo_keeps_work_running_and_leaves_nothing_behind(profile, tmp_path):
    variables = clean_environment(TMPDIR=str(tmp_path), RUNWATCH_TOKEN="not-the-demos")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([RUNWATCH, "demo", "--web"], env=variables, **pipes) as demo:
        try:
            url = next(
                found[0] for line in demo.stdout if (found := re.search(r"http://[\d.:]+", line))
            )
            with Visitor(profile, url) as visitor:
                visitor.open()
                expect(visitor.card("Running")).to_contain_text("finetune-llama")
                expect(visitor.card("Waiting")).to_contain_text("No free slot")
                expect(visitor.card("Needs approval")).to_contain_text("Wire")
        finally:
            demo.terminate()
        assert (demo.communicate()[1], demo.returncode) == ("", 143)
    assert not list(tmp_path.iterdir())


def test_the_picture_is_small():
    assert (ROOT / "docs/dashboard.png").stat().st_size < 200_000
