"""The programs that tests need and pip does not bring."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

_CONDA = "micromamba create -y -p .tools -c conda-forge grpcurl etcd geckodriver"
_INSTALL = {
    "chromium": "apt-get install chromium",
    "curl": "apt-get install curl",
    "etcd": _CONDA,
    "faketime": "apt-get install faketime",
    "firefox-esr": "apt-get install firefox-esr",
    "geckodriver": _CONDA,
    "grpcurl": _CONDA,
    "nginx": "apt-get install nginx",
    "node": "apt-get install nodejs npm",
    "npm": "apt-get install nodejs npm",
    "pgbouncer": "apt-get install pgbouncer",
    "postgres": "apt-get install postgresql",
    "redis-server": "apt-get install redis-server",
}


def find(name):
    # Debian keeps PostgreSQL's server programs, and pgbouncer, off a user's PATH.
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    # A conda environment that has both Python and PostgreSQL is tested with its own PostgreSQL.
    folders = [
        str(Path(sys.executable).parent),
        str(ROOT / ".tools/bin"),
        *debian,
        os.environ["PATH"],
        "/usr/sbin",
    ]
    return shutil.which(name, path=os.pathsep.join(folders))


def require(name):
    if path := find(name):
        return path
    return missing(name, _INSTALL.get(name, f"install {name}"))


def require_extra(module, extra):
    if importlib.util.find_spec(module) is None:
        missing(module, f".venv/bin/pip install -e '.[{extra}]'")


def missing(name, command):
    message = f"{name} is missing: {command}"
    if os.environ.get("CI") == "true":
        pytest.fail(message)
    pytest.skip(message)
