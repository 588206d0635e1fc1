import json
import shutil
import stat

import orjson
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select

from reticent.errors import StoreError
from reticent.persistence.storage import load_model
from reticent.records.audit.lookup import Selection, page_of
from reticent.records.db import ids as record_ids
from reticent.records.db.store import Store
from reticent.records.db.tables import REVISION, metadata, outcomes, predictions
from reticent.records.maintenance import removal
from tests.support import OPERATOR, ROOT, assert_holds, newcomers, record

FIXTURES = ROOT / "tests/fixtures/records"


@pytest.fixture(scope="module")
def saved(models):
    return load_model(models / "clinic")


def test_the_migrations_build_the_declared_tables(store):
    with store.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


@pytest.mark.parametrize("number", range(1, int(REVISION) + 1))
def test_a_file_of_every_format_opens_whole(tmp_path, number):
    name = f"format-{number:04d}"
    with Store(shutil.copy(FIXTURES / f"{name}.db", tmp_path)) as store:
        records = orjson.loads(orjson.dumps(page_of(store, Selection(), None, 100).predictions))
        then = json.loads((FIXTURES / f"{name}.json").read_text())
        assert_holds(records, then)
        assert [entry.cause for entry in removal.list_removals(store)] == ["erasure"]
        test_the_migrations_build_the_declared_tables(store)


@pytest.mark.parametrize("count", [3, 2500])
def test_rows_are_stored_all_or_none(store, saved, count):
    (first,) = record(store, saved, newcomers(1, 1), report=False)
    rows = [first._replace(id=name) for name in record_ids.new_ids(count)]
    with pytest.raises(StoreError, match=r"(?i)unique"):
        store.insert("predictions", first._fields, [*rows, first])
    store.insert("predictions", first._fields, rows)
    with store.reading() as connection:
        assert connection.scalar(select(func.count()).select_from(predictions)) == count + 1
        if store.file:
            assert connection.exec_driver_sql("PRAGMA wal_autocheckpoint").scalar() == 1000


def test_what_is_no_store_is_named(tmp_path):
    (tmp_path / "notes.csv").write_text("id,age\n" * 50)
    for location, message in (
        (tmp_path / "notes.csv", "file is not a database"),
        (tmp_path, "is a folder"),
        (tmp_path / "notes.csv/r.db", "Cannot keep the records"),
        ("mysql://a:SECRET@127.0.0.1/x", "a file's path, or a URL"),
        ("postgresql://a:SECRET@127.0.0.1:port/x", "a file's path, or a URL"),
    ):
        with pytest.raises(StoreError, match=message) as caught:
            Store(location)
        assert "SECRET" not in str(caught.value)
    assert (tmp_path / "notes.csv").read_text() == "id,age\n" * 50


def test_the_file_is_private_and_an_erased_patient_leaves_no_bytes(tmp_path, saved):
    with Store(tmp_path / "records/r.db") as store:
        patients = newcomers(50, 1)
        patients[20] |= {"id": "MARKER-ID", "tau": 3.14159265}
        record(store, saved, patients)

        def found():
            files = list(store.file.parent.iterdir())
            assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
            return [
                text in b"".join(f.read_bytes() for f in files)
                for text in (b"MARKER-ID", b"3.14159265")
            ]

        assert found() == [True, True]
        assert removal.erase_patient(store, "MARKER-ID", OPERATOR, tmp_path).erased == 1
        assert found() == [False, False]


def test_retention_removes_only_the_old_and_is_logged(store, saved, monkeypatch):
    with monkeypatch.context() as past:
        then = record_ids.time.time_ns() - 100 * 10**9
        past.setattr(record_ids.time, "time_ns", lambda: then)
        record(store, saved, newcomers(25, 1))
    recent = record(store, saved, newcomers(5, 2), years_ago=3)
    monkeypatch.setattr(removal, "_ROWS_PER_STEP", 10)
    assert removal.prune(store, 1000, OPERATOR) == 0
    assert removal.prune(store, 90, OPERATOR) == 25
    left = page_of(store, Selection(), None, 100).predictions
    assert [r.prediction_id for r in left] == [entry.id for entry in recent]
    with store.reading() as connection:
        assert connection.scalar(select(func.count()).select_from(outcomes)) == 5
    (entry,) = removal.list_removals(store)
    assert (entry.caller, entry.cause, entry.predictions) == (OPERATOR.name, "retention", 25)
