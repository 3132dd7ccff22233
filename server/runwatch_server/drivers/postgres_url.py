"""Reads a PostgreSQL URL into libpq's parameters."""

import os
import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import make_url
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.exc import ArgumentError

from runwatch.shared.errors import SetupError

# The URL is not repeated, since it may hold a password.
_ADVICE = (
    "--db is not a URL like postgresql://user:password@host:5432/database; "
    "percent-encode any @, / or : in the user's name or password"
)
# SQLAlchemy takes a bare / in a password, and `host=NAME:PORT` any number of times.
_SQLALCHEMY_ONLY = re.compile(r"^[^@?]*/[^@?]*@|[?&]host=[^&/%:]+:\d|[?&]host=.*&host=")


def read_url(url: str) -> dict[str, Any]:
    """Takes every URL that libpq does, and the further forms that SQLAlchemy has for it."""
    rest = url.partition("://")[2]
    # The rest of a password with a bare @ would pass for the host, and be printed as that.
    if rest.partition("?")[0].count("@") > 1:
        raise SetupError(_ADVICE)
    try:
        if not _SQLALCHEMY_ONLY.search(rest):
            return _as_libpq(f"postgresql://{rest}")
    except psycopg.ProgrammingError:
        pass
    try:
        parsed = make_url(f"postgresql://{rest}")
        _, options = PGDialect_psycopg().create_connect_args(parsed)  # type: ignore[no-untyped-call]
    except (ArgumentError, ValueError):
        raise SetupError(_ADVICE) from None
    return dict(options)


def describe(options: dict[str, Any]) -> str:
    """Names a database as libpq will find it, with no user or password."""

    def listed(name: str, variable: str, default: str) -> list[str]:
        given = str(options.get(name) or os.environ.get(variable, ""))
        return [item or default for item in given.split(",")]

    hosts = listed("host", "PGHOST", listed("hostaddr", "PGHOSTADDR", "localhost")[0])
    ports = listed("port", "PGPORT", "5432")
    places = ",".join(f"{host}:{ports[n % len(ports)]}" for n, host in enumerate(hosts))
    return f"PostgreSQL at {places}/{listed('dbname', 'PGDATABASE', '')[0]}"


def _as_libpq(url: str) -> dict[str, Any]:
    options: dict[str, Any] = dict(conninfo_to_dict(url))
    # Without an @, the password would pass for the port.
    if not re.fullmatch(r"[\d,]*", options.get("port", "")):
        raise psycopg.ProgrammingError
    if "options" in options:
        # SQLAlchemy writes the spaces between options as plus signs.
        options["options"] = re.sub(r"(?<=-c)\+|\+(?=-)", " ", options["options"])
    return options
