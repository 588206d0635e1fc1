"""A real PostgreSQL server and a real PgBouncer of the tests' own, on loopback."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import uuid
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.support import eventually, free_port, lacking

PASSWORD = "not-for-logs"
DATABASES = ["sqlite", pytest.param("postgres", marks=pytest.mark.database)]


class Postgres:
    def __init__(self, programs, folder):
        self.programs, self.folder, self.port = programs, folder, free_port()
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(folder, self.user)
        self._run("initdb", "--username", "clinic", "--auth", "trust", "--no-sync", "-E", "UTF8")

    def start(self):
        # Tests kill the server and never the machine. Syncing made recovery take a minute.
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync=off"
        self._run("pg_ctl", "start", "-o", options, "-l", self.folder / "log")

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", "-m", mode)

    @contextmanager
    def frozen(self):
        """Every process of this server stands still, though its kernel still takes connections."""
        parent = psutil.Process(int((self.folder / "data/postmaster.pid").read_text().split()[0]))
        parent.suspend()
        family = [*parent.children(), parent]
        try:
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def new_database(self):
        name, server = (
            f"d{uuid.uuid4().hex}",
            f"postgresql://clinic:{PASSWORD}@127.0.0.1:{self.port}",
        )
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        subprocess.run(
            [self.programs / program, "-D", self.folder / "data", *arguments],
            user=self.user,
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            check=True,
            timeout=120,
        )


@contextmanager
def running_postgres():
    found = shutil.which("pg_ctl") or max(
        Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None
    )
    if found is None:
        lacking("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(found).resolve().parent, Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop("immediate")


@contextmanager
def pooled(postgres, location):
    """Yield this database's URL through a PgBouncer in transaction mode.

    Its sessions take turns, so that a client's next transaction gets another one.
    """
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if program is None:
        lacking("PgBouncer is not installed")
    port = free_port()
    users, settings = (postgres.folder / f"pooler-{port}.{kind}" for kind in ("txt", "ini"))
    users.write_text(f'"clinic" "{PASSWORD}"\n')
    settings.write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = scram-sha-256\nauth_file = {users}\n"
        "pool_mode = transaction\nserver_round_robin = 1\n"
    )

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "--quiet", settings], user=postgres.user) as process:
        try:
            eventually(listens, 10)
            yield location.replace(f":{postgres.port}/", f":{port}/")
        finally:
            process.kill()


def execute(location, statement):
    """Run SQL as another program would, in either database, and return any rows."""
    if "://" not in str(location):
        with closing(sqlite3.connect(location, isolation_level=None)) as connection:
            return connection.execute(statement).fetchall()
    with psycopg.connect(location, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def set_read_only(postgres, location, setting):
    """It holds for the sessions that begin from now on."""
    execute(
        f"postgresql://clinic@127.0.0.1:{postgres.port}/postgres",
        f"ALTER DATABASE {location.rpartition('/')[2]} "
        f"SET default_transaction_read_only = {setting}",
    )
