"""A PostgreSQL of the tests' own, and a pgbouncer to put before it."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.support.programs import require
from tests.support.servers import eventually, free_port

# Neither program runs as root.
_OWNER = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
# Popen's `user` would need a real fork, in which a busy gRPC client's handlers can crash.
_AS_OWNER = (
    ["setpriv", f"--reuid={_OWNER.pw_uid}", f"--regid={_OWNER.pw_gid}", "--clear-groups"]
    if _OWNER
    else []
)


class _Daemon:
    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="runwatch-pg-"))
        self.process = None
        self.environment = {}
        if _OWNER:
            os.chown(self.folder, _OWNER.pw_uid, _OWNER.pw_gid)

    def url(self, database="postgres"):
        return f"postgresql://runwatch@127.0.0.1:{self.port}/{database}"

    def close(self):
        if self.process:
            self.stop()
        shutil.rmtree(self.folder)

    def _launch(self, *command):
        log = self.folder / "log"
        variables = map("=".join, self.environment.items())
        with log.open("a") as output:
            self.process = subprocess.Popen(
                [*_AS_OWNER, "env", *variables, *command],
                stdout=output,
                stderr=output,
                cwd=self.folder,
            )

        def answers():
            assert self.process.poll() is None, log.read_text()
            try:
                psycopg.connect(self.url(), connect_timeout=5).close()
            except psycopg.OperationalError:
                return False
            return True

        eventually(answers, 60)
        return self


class Postgres(_Daemon):
    def __init__(self, *, fsync=False):
        """No test needs `fsync`, since a killed process leaves the kernel's cache whole."""
        self.bin = Path(require("postgres")).resolve().parent
        super().__init__()
        self.data = self.folder / "data"
        options = ["-U", "runwatch", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(
            [*_AS_OWNER, self.bin / "initdb", "-D", self.data, *options],
            check=True,
            capture_output=True,
            cwd=self.folder,
        )
        if not fsync:
            with (self.data / "postgresql.conf").open("a") as settings:
                settings.write("fsync = off\n")

    def start(self):
        listen = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return self._launch(self.bin / "postgres", "-D", self.data, *listen)

    def stop(self, crash=False):
        self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self.process.wait(60)

    def create_database(self):
        """Gives the URL of a new, empty database."""
        name = f"db_{uuid.uuid4().hex}"
        sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)


class Standby(Postgres):
    """A copy of a running cluster that follows it, until it is promoted."""

    def __init__(self, primary):
        _Daemon.__init__(self)
        self.bin, self.data = primary.bin, self.folder / "data"
        source = ["-d", primary.url(), "-R", "--checkpoint=fast", "--no-sync"]
        command = [*_AS_OWNER, self.bin / "pg_basebackup", "-D", self.data, *source]
        subprocess.run(command, check=True, capture_output=True, cwd=self.folder)

    def catch_up(self, primary):
        ((written,),) = sql(primary.url(), "SELECT pg_current_wal_lsn()::text")
        replayed = "SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn"
        eventually(lambda: sql(self.url(), replayed, written)[0][0])

    def stop_following(self):
        sql(self.url(), "ALTER SYSTEM SET primary_conninfo = ''")
        sql(self.url(), "SELECT pg_reload_conf()")
        eventually(lambda: not sql(self.url(), "SELECT pid FROM pg_stat_wal_receiver"))

    def promote(self):
        assert sql(self.url(), "SELECT pg_promote()") == [(True,)]


class PgBouncer(_Daemon):
    """In transaction mode, where LISTEN goes deaf and session state is lost."""

    def __init__(self, postgres):
        self._program = require("pgbouncer")
        super().__init__()
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=runwatch\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            "unix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
        )

    def start(self):
        return self._launch(self._program, "pgbouncer.ini")

    def stop(self):
        self.process.kill()
        self.process.wait()


def sql(url, statement, *parameters):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else None
