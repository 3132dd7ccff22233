"""A backup of a round's database, taken and restored by the commands of docs/deployment.md."""

import subprocess
import tempfile
from pathlib import Path

from tests.faults import archive
from tests.faults.history import Recovery, now
from tests.support.postgres import sql
from tests.support.servers import eventually, run_command

_SESSIONS = "SELECT pid FROM pg_stat_activity WHERE application_name = 'runwatch'"


class Backup:
    def __init__(self, cluster):
        """Takes it while the servers are at work."""
        self._cluster, self._began_at = cluster, now()
        self._file = Path(cluster.enter_context(tempfile.TemporaryDirectory()), "backup")
        if cluster.hosts:
            self._run("pg_dump", "--format", "custom", "--file", self._file, cluster.db)
        else:
            run_command("db", "backup", self._file, "--db", cluster.db)

    def restore(self):
        cluster = self._cluster
        for server in cluster.servers:
            assert server.process.poll() is None, f"{server.address} ended by itself"
            server.kill()
        if cluster.hosts:
            # A dead server's last commit may still be on its way.
            eventually(lambda: not sql(cluster.db, _SESSIONS), 60)
        cluster.recoveries.append(Recovery(now(), self._began_at, archive.read(cluster.db)))
        if cluster.hosts:
            flags = ["--clean", "--if-exists", "--single-transaction", "--dbname", cluster.db]
            self._run("pg_restore", *flags, self._file)
        else:
            run_command("db", "restore", self._file, "--db", cluster.db)
        cluster.restart(*cluster.servers)

    def _run(self, program, *arguments):
        command = [self._cluster.hosts.primary.bin / program, *arguments]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
