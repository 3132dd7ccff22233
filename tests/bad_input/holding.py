"""Holds a server's writer up, so that calls queue behind it."""

import contextlib
import sqlite3

import psycopg


@contextlib.contextmanager
def write_lock(server):
    if server.db.startswith("postgresql:"):
        with psycopg.connect(server.db) as connection:
            connection.execute("SELECT * FROM counter FOR UPDATE")
            yield
    else:
        with contextlib.closing(sqlite3.connect(server.db, timeout=60)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield
