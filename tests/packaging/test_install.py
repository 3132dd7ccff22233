"""Runwatch as users install it: outside the checkout, in a new environment."""

import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from runwatch.shared.version import VERSION
from tests.support.api import Api
from tests.support.programs import ROOT
from tests.support.servers import clean_environment

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
CLIENT = tomllib.loads((ROOT / "client/pyproject.toml").read_text())["project"]
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
TRACK = """
import datetime, runwatch
with rw.track() as run:
    run.result = datetime.date(2030, 1, 2)
assert rw.result(run.id) == "2030-01-02"
"""
TEMPORARY = f"""
import runwatch.testing
with runwatch.testing.TemporaryServer() as server, server.client() as rw:
    exec({TRACK!r})
"""


def run(*command, cwd, check=True):
    result = subprocess.run(
        command, cwd=cwd, capture_output=True, text=True, env=clean_environment(PYTHONPATH="")
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What the package is built from, as it stands in the checkout, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("client", "server"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*GIT, *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        repository,
        cwd=folder,
    )
    return next(folder.glob("*.whl"))


class Environment:
    def __init__(self, folder):
        self.folder = folder
        run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
        self.runwatch, self.python = folder / "venv/bin/runwatch", folder / "venv/bin/python"

    def pip(self, *arguments):
        run(sys.executable, "-m", "pip", "--python", self.python, *arguments, cwd=self.folder)

    def uv(self, *requirements):
        """Installs many dependencies in a tenth of pip's time."""
        command = [sys.executable, "-m", "uv", "pip", "install", "--python", self.python]
        run(*command, *requirements, cwd=self.folder)

    def run(self, *arguments, **options):
        return run(self.runwatch, *arguments, cwd=self.folder, **options)

    def assert_works(self, start_server, db=None):
        server = start_server(command=[self.runwatch], db=db)
        with Api(server.address) as api:
            api.create("a", generation={})
            assert api.report("a", {"image": {"index": 0}}).generation.images[0].receipt
        assert "succeeded" in self.run("get", "a", "--address", server.address).stdout
        assert server.stop() == 0
        run(self.python, "-c", TEMPORARY, cwd=self.folder)


def test_the_client_alone_and_then_the_whole_install_from_a_git_url_and_a_wheel(
    wheel, repository, tmp_path, start_server, server, workspace
):
    environment, url = Environment(tmp_path), f"git+file://localhost{repository}"
    floors = [requirement.replace(">=", "==") for requirement in CLIENT["dependencies"]]
    environment.uv(f"runwatch-client @ {url}#subdirectory=client", *floors)
    installed = {path.name.lower() for path in tmp_path.glob("venv/lib/*/site-packages/*")}
    assert {"runwatch", "pytest_runwatch"} <= installed
    assert not installed & {"runwatch_server", "sqlalchemy", "alembic", "uvicorn", "cryptography"}
    connect = f"import runwatch; rw = runwatch.Client({server.address!r}, workspace={workspace!r})"
    run(environment.python, "-c", connect + TRACK, cwd=tmp_path)
    listed = environment.run("list", "--address", server.address, "--workspace", workspace)
    assert "succeeded" in listed.stdout
    assert environment.run("--version").stdout == f"runwatch {VERSION}\n"
    for command, advice in [
        ("serve --db x.db", "`pip uninstall runwatch-client`, then `pip install .`"),
        ("token create x", "`pip install .`"),
        ("demo", "`pip install .`"),
        ("mcp", "pip install './client[mcp]'"),
    ]:
        refused = environment.run(*command.split(), check=False)
        (line,) = refused.stderr.splitlines()
        assert (refused.returncode, refused.stdout, advice in line) == (1, "", True), line

    environment.pip("uninstall", "--yes", "runwatch-client")
    environment.uv(wheel)
    environment.assert_works(start_server)
    for command, extra in ((["mcp"], "mcp"), (["serve", "--db", "postgres:///x"], "postgres")):
        refused = environment.run(*command, check=False)
        assert refused.returncode != 0
        assert f"runwatch[{extra}]" in refused.stderr

    environment.pip("uninstall", "--yes", "runwatch")
    environment.pip("install", "--no-compile", "--no-deps", f"runwatch @ {url}")
    environment.assert_works(start_server)


def test_the_wheel_works_at_the_lowest_declared_versions(wheel, tmp_path, start_server, postgres):
    extras = PROJECT["optional-dependencies"]
    declared = PROJECT["dependencies"] + extras["postgres"] + extras["mcp"]
    assert all(re.fullmatch(r"[\w\[\]-]+>=[\d.]+(,<[\d.]+)?", one) for one in declared)
    floors = [requirement.replace(">=", "==") for requirement in declared]
    environment = Environment(tmp_path)
    environment.uv(f"{wheel}[postgres,mcp]", *floors)
    environment.assert_works(start_server, postgres.create_database())
    served = subprocess.run(
        [environment.runwatch, "mcp"],
        input='{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n',
        capture_output=True,
        text=True,
        env=clean_environment(),
    )
    assert served.returncode == 0, served.stderr
