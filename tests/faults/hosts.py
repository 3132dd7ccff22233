"""A round's PostgreSQL: two hosts, of which one is the primary and the other can take over."""

import contextlib
import socket

from tests.faults import archive
from tests.faults.history import Recovery, now
from tests.support.postgres import Postgres, Standby, sql
from tests.support.proxy import Proxy
from tests.support.servers import eventually, free_port

_STILL_OPEN = """
    SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend' AND xact_start <= %s
"""


class Hosts(contextlib.ExitStack):
    def __init__(self, environment, recoveries):
        """It adds each of its recoveries to the list."""
        super().__init__()
        self._environment, self._recoveries = environment, recoveries
        # What occupies the port of the host that is not the primary.
        self._spare = self.enter_context(contextlib.ExitStack())

    def start(self, *, fsync):
        self.primary = self._own(Postgres(fsync=fsync))
        self.primary.start()
        self._name = self.primary.create_database().rpartition("/")[2]
        ports = [self.primary.port, self._keep_down(free_port())]
        self._proxies = {port: self.enter_context(Proxy(port)) for port in ports}
        return self

    @property
    def url(self):
        """The primary's alone."""
        return self.primary.url(self._name)

    @property
    def proxy(self):
        """The one before the primary."""
        return self._proxies[self.primary.port]

    def both_urls(self):
        """Two URLs that name both hosts: one through the proxies, and one past them."""
        return [
            f"postgresql://runwatch@{','.join(f'127.0.0.1:{port}' for port in ports)}/{self._name}"
            for ports in ([proxy.port for proxy in self._proxies.values()], self._proxies)
        ]

    def restart(self, *, crash):
        self.primary.stop(crash=crash)
        self._recoveries.append(Recovery(now()))
        self.primary.start()

    def fail_over(self, meanwhile):
        """Promotes a standby that has missed what was committed during `meanwhile()`."""
        old, standby = self.primary, self._new_standby()
        kept_until = now()
        standby.catch_up(old)
        standby.stop_following()
        meanwhile()
        old.stop(crash=True)
        self._keep_down(old.port)
        promoted_at = self._promote(standby)
        # It comes back where no server can find it, to tell what was lost.
        old.port = free_port()
        lost = archive.read(old.start().url(self._name))
        old.stop(crash=True)
        self._recoveries.append(Recovery(promoted_at, kept_until, lost))

    def switch_over(self):
        """Promotes a standby that has everything. The old primary stays up, and read-only."""
        old, standby = self.primary, self._new_standby()
        sql(old.url(), "ALTER SYSTEM SET default_transaction_read_only = on")
        sql(old.url(), "SELECT pg_reload_conf()")
        eventually(lambda: sql(old.url(), "SHOW transaction_read_only") == [("on",)])
        # A transaction that had begun by then may still write.
        ((since,),) = sql(old.url(), "SELECT clock_timestamp()")
        eventually(lambda: not sql(old.url(), _STILL_OPEN, since), 60)
        standby.catch_up(old)
        self._spare.callback(old.stop, crash=True)
        self._recoveries.append(Recovery(self._promote(standby)))

    def _new_standby(self):
        standby = self._own(Standby(self.primary))
        (standby.port,) = self._proxies.keys() - {self.primary.port}
        self._spare.close()
        return standby.start()

    def _promote(self, standby):
        promoted_at = now()
        standby.promote()
        self.primary = standby
        return promoted_at

    def _own(self, host):
        host.environment = self._environment
        self.callback(host.close)
        return host

    def _keep_down(self, port):
        """Holds a port without listening, so that the servers never reach a stranger there."""
        holder = self._spare.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", port))
        return port
