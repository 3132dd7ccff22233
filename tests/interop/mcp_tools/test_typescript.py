"""Every tool, through both major versions of the official TypeScript SDK."""

import math
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.servers import RUNWATCH, clean_environment

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(program, tmp_path_factory):
    folder = shutil.copytree(
        Path(__file__).with_name("node"), tmp_path_factory.mktemp("sdk") / "node"
    )
    install = [program("npm"), "install", "--no-audit", "--no-fund", "--ignore-scripts"]
    subprocess.run(install, cwd=folder, check=True, timeout=100)
    return folder


@pytest.mark.parametrize(("version", "transport"), [("1", "stdio"), ("1", "http"), ("2", "http")])
def test_every_tool_works(folder, program, guarded, open_gateway, acme, unique, version, transport):
    acme.Grant(points="1", account=unique, request_id=unique)
    job, run = acme.add(job={}), acme.add(run={"approval": {"key": "pay"}})
    acme.Append(id=job, chunks=[{"text": "Killed\n"}], points=[{"name": "loss", "value": math.nan}])
    acme.report(job, {"exit": {"exit_code": 137}})
    target = {"http": [open_gateway.url], "stdio": [RUNWATCH, "mcp", "--allow", "submit,approve"]}
    result = subprocess.run(
        [program("node"), "agent.js", version, unique, job, run, transport, *target[transport]],
        cwd=folder,
        env=clean_environment(RUNWATCH_ADDRESS=guarded.address, RUNWATCH_TOKEN=guarded.tokens.acme),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert result.stdout == "19 tools work\n", result.stderr
