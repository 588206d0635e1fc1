"""Every cell that a release stored is still there after a migration, and after a restore."""

import json
import shutil
import subprocess

import orjson
import pytest
from sqlalchemy import MetaData, NullPool, create_engine

from reticent.records.alarms import list_alarms
from reticent.records.audit.lookup import Selection, page_of
from reticent.records.db.locations import read_location
from reticent.records.db.store import Store
from reticent.records.db.tables import REVISION, metadata
from reticent.records.monitoring import kept_reports
from tests.postgres import execute, pooled
from tests.support import ROOT, assert_holds, run

FIXTURES = ROOT / "tests/fixtures"
RENAMED = {"api_keys": "access_keys"}


def rows_at(location):
    """Read the tables as they are, with no code of Reticent's."""
    tables = MetaData()
    with create_engine(read_location(str(location)), poolclass=NullPool).connect() as connection:
        tables.reflect(connection)
        return {
            RENAMED.get(name, name): [dict(r) for r in connection.execute(t.select()).mappings()]
            for name, t in tables.tables.items()
            if name != "alembic_version"
        }


def assert_kept(now, then):
    for table, rows in then.items():
        for row in rows:
            assert any(row.items() <= kept.items() for kept in now[table]), (table, row)


@pytest.mark.parametrize("number", range(1, int(REVISION)))
def test_sqlite_of_each_release_migrates_whole(number, tmp_path):
    file = shutil.copy(FIXTURES / f"records/format-{number:04d}.db", tmp_path)
    then = rows_at(file)
    Store(file).close()
    assert then["predictions"]
    assert_kept(rows_at(file), then)


def test_postgres_that_the_last_release_filled_migrates_whole_through_a_pooler(postgres):
    location, dump = postgres.new_database(), FIXTURES / "records/postgres-0005.sql"
    load = [postgres.programs / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-f", dump, location]
    subprocess.run(load, stdout=subprocess.DEVNULL, check=True)
    then = rows_at(location)
    assert all(then.values())
    with pooled(postgres, location) as through, Store(through) as store:
        records = orjson.loads(orjson.dumps(page_of(store, Selection(), None, 100).predictions))
        assert_holds(records, json.loads(dump.with_suffix(".json").read_text()))
        (alarm,), (kept,) = list_alarms(store, "m"), kept_reports(store).values()
        assert alarm.note == "A new clinic, with µg/L."
        assert alarm.leading == kept.report.alarms.drift.leading == ("age", "tau")
    now = rows_at(location)
    assert_kept(now, then)
    assert now.keys() == metadata.tables.keys()
    # That release looks here when it starts, and reads ``api_keys`` each second while it serves.
    assert execute(location, "SELECT * FROM alembic_version") == [(REVISION,)]
    assert execute(location, "SELECT to_regclass('api_keys')") == [(None,)]


def test_a_backup_of_format_1_restores_whole(tmp_path):
    backup, models = FIXTURES / "backups/format-1", tmp_path / "models"
    run("restore", backup, "--records", tmp_path / "new.db", "--models", models)
    then = rows_at(shutil.copy(backup / "records.db", tmp_path))
    then["salts"] = [{"salt": row["salt"]} for row in then["salts"]]  # none is the new store's own
    assert_kept(rows_at(tmp_path / "new.db"), then)
    files = [file.relative_to(backup) for file in backup.glob("models/*/*/*")]
    assert len(files) == 3
    assert all((tmp_path / file).read_bytes() == (backup / file).read_bytes() for file in files)
