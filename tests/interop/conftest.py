import contextlib
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.interop.work import Work
from tests.support.docs import ROOT
from tests.support.servers import Server, clean_environment

_NODE_EXAMPLES = "docs/examples/node"


@pytest.fixture
def work(server, workspace):
    with Work(server.address, workspace=workspace) as work:
        yield work


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    """A server that needs tokens, and on which only these tests wait."""
    folder = tmp_path_factory.mktemp("guarded")
    server = Server(folder / "runwatch.db", folder)
    flags = {
        "acme": ("--workspace", "acme", "--workspace", "acme-labs"),
        "reader": ("--workspace", "acme", "--allow", "read"),
        "globex": ("--workspace", "globex"),
    }
    try:
        server.start()
        with ThreadPoolExecutor() as pool:
            tokens = pool.map(lambda name: server.token(name, *flags[name]), flags)
        server.tokens = SimpleNamespace(**dict(zip(flags, tokens, strict=True)))
        yield server
    finally:
        server.kill()
    assert "Traceback" not in server.log, server.log


@pytest.fixture
def acme(guarded):
    with Work(guarded.address, token=guarded.tokens.acme) as work:
        yield work


@pytest.fixture(scope="session")
def node(program, tmp_path_factory):
    """Runs one of the manual's Node examples. Keywords give its constants other values."""
    root = tmp_path_factory.mktemp("node")
    generated = shutil.ignore_patterns("node_modules", "types")
    for part in ("protos", _NODE_EXAMPLES):
        shutil.copytree(ROOT / part, root / part, ignore=generated)
    folder = root / _NODE_EXAMPLES
    install = [program("npm"), "install", "--no-audit", "--no-fund", "--ignore-scripts"]
    subprocess.run(install, cwd=folder, check=True, timeout=100)

    @contextlib.contextmanager
    def node(script, address, token="", **constants):
        source = (ROOT / _NODE_EXAMPLES / script).read_text()
        for name, value in constants.items():
            source, count = re.subn(rf"(?<=const {name} = )\w+", str(value), source)
            assert count == 1
        (folder / script).write_text(source)
        with subprocess.Popen(
            [program("node"), *["--import", "tsx"] * script.endswith(".ts"), script],
            cwd=folder,
            env=clean_environment(RUNWATCH_ADDRESS=address, RUNWATCH_TOKEN=token),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    return node
