"""The programs that tests need and pip does not bring."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

_CONDA = "micromamba create -y -p .tools -c conda-forge grpcurl etcd"
_INSTALL = {
    "etcd": _CONDA,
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
    folders = [str(ROOT / ".tools/bin"), *debian, os.environ["PATH"], "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(folders))


def require(name):
    if path := find(name):
        return path
    message = f"{name} is missing: {_INSTALL.get(name, f'install {name}')}"
    if os.environ.get("CI") == "true":
        pytest.fail(message)
    pytest.skip(message)
