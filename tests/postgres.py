"""A real PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.support import free_port, lacking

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
