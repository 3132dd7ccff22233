"""`runwatch demo --web`."""

import os
import re
import signal
import subprocess
import sys

import psutil
import pytest
from playwright.sync_api import expect

from tests.dashboard.visitor import Visitor
from tests.support.programs import ROOT
from tests.support.servers import RUNWATCH, clean_environment


@pytest.fixture
def demo(tmp_path):
    variables = clean_environment(TMPDIR=str(tmp_path), RUNWATCH_TOKEN="not-the-demos")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([RUNWATCH, "demo", "--web"], env=variables, **pipes) as process:
        yield process
        process.kill()


@pytest.mark.slow
def test_the_demo_keeps_work_running_and_leaves_nothing_behind(profile, demo, tmp_path):
    url = next(found[0] for line in demo.stdout if (found := re.search(r"http://[\d.:]+", line)))
    with Visitor(profile, url) as visitor:
        visitor.open()
        expect(visitor.card("Running")).to_contain_text("finetune-llama")
        expect(visitor.card("Waiting")).to_contain_text("No free slot")
        expect(visitor.card("Needs approval")).to_contain_text("Wire")
    # Any thread may take a signal, and Linux lets kill name one other than the main thread.
    others = {thread.id for thread in psutil.Process(demo.pid).threads()} - {demo.pid}
    os.kill(min(others) if sys.platform == "linux" else demo.pid, signal.SIGTERM)
    assert (demo.communicate(timeout=30)[1], demo.returncode) == ("", 143)
    assert not list(tmp_path.iterdir())


def test_the_picture_is_small():
    assert (ROOT / "docs/dashboard.png").stat().st_size < 200_000
