"""The hardware and the versions that the figures belong to."""

import os
import platform
import re
import sqlite3
import statistics
import subprocess
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.results import A2A, ETCD, PGQUEUER, POSTGRES, PROCRASTINATE
from tests.support import programs


def describe(folder, missing):
    versions = {name: version(name) for name in ("runwatch", "grpcio", "protobuf", "SQLAlchemy")}
    versions |= {"Python": platform.python_version(), "SQLite": sqlite3.sqlite_version}
    for name, program in ((POSTGRES, "postgres"), (ETCD, "etcd")):
        if name not in missing:
            said = subprocess.check_output([programs.find(program), "--version"], text=True)
            versions[name] = re.search(r"\d+(\.\d+)+", said)[0]
    versions |= {
        name: version(name) for name in (A2A, PROCRASTINATE, PGQUEUER) if name not in missing
    }
    lines = [
        f"Hardware: {psutil.cpu_count()} cores of {_processor()}, shared by the load, the server "
        f"and the database; {psutil.virtual_memory().total / 2**30:.0f} GiB; {platform.system()}; "
        f"an fsync takes {_fsync_ms(folder):.2f} ms.",
        f"Versions: {', '.join(' '.join(pair) for pair in versions.items())}.",
    ]
    if missing:
        lines.append(f"Not installed, and left out: {', '.join(missing)}.")
    return lines


def _processor():
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return model[1] if model else platform.machine()


def _fsync_ms(folder):
    lengths = []
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        for _ in range(25):
            file.write(bytes(4096))
            started = time.perf_counter()
            os.fsync(file)
            lengths.append(time.perf_counter() - started)
    return statistics.median(lengths) * 1000
