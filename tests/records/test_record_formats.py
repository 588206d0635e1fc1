"""A stranger's tables are left alone, and records of a newer format are never used."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from sqlalchemy import NullPool, create_engine

from reticent.errors import StoreError
from reticent.persistence.storage import load_model
from reticent.records import Permission
from reticent.records.access.credentials import create_key, forget_expired, read_keys
from reticent.records.access.sessions import read_session
from reticent.records.db.formats import FormatError, wait_for_others
from reticent.records.db.locations import read_location
from reticent.records.db.store import Store
from reticent.records.db.tables import REVISION
from reticent.records.maintenance.removal import prune
from reticent.records.maintenance.snapshot import write_snapshot
from tests.postgres import DATABASES, execute
from tests.support import OPERATOR, ask, bearer, in_process, newcomers, record

UPGRADE = "UPDATE alembic_version SET version_num = '0999'"
NEWER = f"format is 0999, and this release reads up to {REVISION}. Upgrade Reticent"


@pytest.fixture(params=DATABASES)
def location(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database()
    return str(tmp_path / "records.db")


@pytest.mark.parametrize("theirs", [[("ae1027a6acf",)], [("0003",)], [(REVISION,)], []])
def test_another_applications_versions_are_neither_read_nor_changed(location, theirs):
    execute(location, "CREATE TABLE alembic_version (version_num VARCHAR(32) PRIMARY KEY)")
    for (version,) in theirs:
        execute(location, f"INSERT INTO alembic_version VALUES ('{version}')")
    with pytest.raises(StoreError, match="There are no records"):
        Store(location, create=False)
    Store(location).close()
    with Store(location, create=False) as store:
        assert read_keys(store) == {}
        execute(location, "UPDATE reticent_version SET version_num = '0999'")
        with pytest.raises(FormatError, match=NEWER):
            read_keys(store)
    assert execute(location, "SELECT * FROM alembic_version") == theirs


def test_another_applications_table_of_the_same_name_is_named_and_kept(location):
    execute(location, "CREATE TABLE sessions AS SELECT 'theirs' AS cookie")
    with pytest.raises(StoreError, match=r"another application has tables named .?sessions"):
        Store(location)
    assert execute(location, "SELECT * FROM sessions") == [("theirs",)]


def test_a_schema_of_its_own_keeps_reticent_apart_from_such_tables(postgres):
    location = postgres.new_database()
    execute(location, "CREATE TABLE sessions AS SELECT 'theirs' AS cookie")
    execute(location, "CREATE TABLE alembic_version AS SELECT 'ae10' AS version_num")
    execute(location, "CREATE SCHEMA AUTHORIZATION clinic")
    with Store(location) as store:
        assert read_session(store, "x") is None
    theirs = "SELECT * FROM public.sessions, public.alembic_version"
    assert execute(location, theirs) == [("theirs", "ae10")]


def test_nothing_is_read_or_written_once_the_format_is_newer(location, models, tmp_path):
    saved = load_model(models / "clinic")
    with Store(location) as store:
        (entry,) = record(store, saved, newcomers(1, 1), report=False)
        execute(location, UPGRADE)
        for use in (
            lambda: store.insert("predictions", entry._fields, [entry._replace(id="new")]),
            lambda: record(store, saved, newcomers(1, 2), years_ago=1),
            lambda: read_keys(store),
            lambda: read_session(store, "x"),
            lambda: forget_expired(store),
            lambda: prune(store, 0, OPERATOR),
            lambda: write_snapshot(store, tmp_path / "copy.db"),
            lambda: Store(location),
        ):
            with pytest.raises(FormatError, match=NEWER):
                use()
    assert execute(location, "SELECT id FROM predictions") == [(entry.id,)]


def test_a_server_answers_nothing_from_the_moment_of_an_upgrade(location, models, tmp_path):
    with Store(location) as store:
        key = bearer(create_key(store, "all", list(Permission), OPERATOR))
    paths = ("/models", "/models/clinic", "/predictions", "/metrics", "/health/ready")
    with in_process(tmp_path, models=models, records=location) as client:

        def statuses():
            asked = [ask(client, headers=key), *(client.get(path, headers=key) for path in paths)]
            return {reply.status_code for reply in asked}

        assert statuses() == {200}
        execute(location, UPGRADE)
        assert statuses() == {503}
        assert client.get("/health/live").status_code == 200
    assert execute(location, "SELECT count(*) FROM predictions") == [(1,)]


def test_a_read_of_sqlite_that_an_upgrade_overtakes_is_refused(tmp_path):
    with Store(tmp_path / "r.db") as store, ExitStack() as reading:
        reading.enter_context(store.reading()).exec_driver_sql("SELECT 1").all()
        execute(store.file, UPGRADE)
        with pytest.raises(FormatError, match=NEWER):
            reading.close()


def test_a_write_that_waited_for_an_upgrade_is_refused(location):
    engine = create_engine(read_location(location), poolclass=NullPool)
    with Store(location) as store, ThreadPoolExecutor(1) as thread:
        with engine.begin() as upgrade:
            if not store.file:
                wait_for_others(upgrade, "alembic_version")
            upgrade.exec_driver_sql(UPGRADE)
            write = thread.submit(forget_expired, store)
            time.sleep(0.2)
        with pytest.raises(FormatError, match=NEWER):
            write.result()


def test_an_upgrade_waits_for_a_long_reader_while_others_go_on(postgres):
    location = postgres.new_database()
    engine = create_engine(read_location(location), poolclass=NullPool)
    with (
        Store(location, patience=5) as store,
        ThreadPoolExecutor(1) as thread,
        engine.begin() as upgrade,
    ):
        with store.reading() as backup:
            backup.exec_driver_sql("SELECT 1")
            waiting = thread.submit(wait_for_others, upgrade, "alembic_version")
            time.sleep(0.1)
            forget_expired(store)
            assert not waiting.done()
        waiting.result()
