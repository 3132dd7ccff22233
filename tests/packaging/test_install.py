"""Runwatch as users install it: outside the checkout, in a new environment."""

import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.support.api import Api
from tests.support.programs import ROOT
from tests.support.servers import clean_environment

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]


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
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*GIT, *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", repository, cwd=folder)
    return next(folder.glob("*.whl"))


class Environment:
    def __init__(self, folder):
        self.folder = folder
        run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
        self.runwatch = folder / "venv/bin/runwatch"

    def pip(self, *arguments):
        python = self.folder / "venv/bin/python"
        run(sys.executable, "-m", "pip", "--python", python, *arguments, cwd=self.folder)

    def run(self, *arguments, **options):
        return run(self.runwatch, *arguments, cwd=self.folder, **options)

    def assert_works(self, start_server, db=None):
        server = start_server(command=[self.runwatch], db=db)
        with Api(server.address) as api:
            api.create("a", generation={})
            assert api.report("a", {"image": {"index": 0}}).generation.images[0].receipt
        assert "succeeded" in self.run("get", "a", "--address", server.address).stdout
        assert server.stop() == 0
        assert "succeeded" in self.run("demo").stdout


def test_a_bare_install_works_from_a_wheel_and_from_a_git_url(
    wheel, repository, tmp_path, start_server
):
    environment = Environment(tmp_path)
    environment.pip("install", "--no-compile", wheel)
    environment.assert_works(start_server)
    for command, extra in ((["mcp"], "mcp"), (["serve", "--db", "postgres:///x"], "postgres")):
        refused = environment.run(*command, check=False)
        assert refused.returncode != 0
        assert f"runwatch[{extra}]" in refused.stderr

    environment.pip("uninstall", "--yes", "runwatch")
    environment.pip("install", "--no-compile", f"runwatch @ git+file://localhost{repository}")
    environment.assert_works(start_server)


def test_the_wheel_works_at_the_lowest_declared_versions(wheel, tmp_path, start_server, postgres):
    extras = PROJECT["optional-dependencies"]
    declared = PROJECT["dependencies"] + extras["postgres"] + extras["mcp"]
    assert all(re.fullmatch(r"[\w\[\]-]+>=[\d.]+", requirement) for requirement in declared)
    floors = [requirement.replace(">=", "==") for requirement in declared]
    environment = Environment(tmp_path)
    environment.pip("install", "--no-compile", f"{wheel}[postgres,mcp]", *floors)
    environment.assert_works(start_server, postgres.create_database())
    served = subprocess.run(
        [environment.runwatch, "mcp"],
        input='{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n',
        capture_output=True,
        text=True,
        env=clean_environment(),
    )
    assert served.returncode == 0, served.stderr
