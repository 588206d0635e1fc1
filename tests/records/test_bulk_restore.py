"""A restore copies predictions as they are stored, and only those that are missing."""

from datetime import date

import pytest
from sqlalchemy import delete, select, update

from reticent.persistence.storage import load_model
from reticent.records.db.store import Store
from reticent.records.db.tables import predictions
from reticent.records.maintenance import merge
from reticent.records.maintenance.merge import Merged, merge_records
from reticent.records.maintenance.removal import erase_patient
from reticent.records.maintenance.snapshot import open_snapshot, write_snapshot
from tests.support import OPERATOR, newcomers, record

AWKWARD = {
    "patient": 'Zoë "O\'Neil" \\ %s ? \t\n 🙂',
    "threshold": 0.1 + 0.2,
    "negative_threshold": 5e-324,
    "horizon": 1 / 12,
    "example": True,
    "outcome_date": date(2020, 2, 29),
    "context": '{"note": "\\u0000 null", "n": 1.0}',
    "reason": "",
}


def rows_of(store):
    with store.reading() as connection:
        return connection.execute(select(predictions).order_by(predictions.c.id)).all()


@pytest.fixture
def restore(store, tmp_path, models, monkeypatch):
    """Restore 25 predictions in steps of 10. Return the counts, and how many rows were written."""
    file = tmp_path / "a snapshot? 100%41 #1.db"
    with Store(tmp_path / "source.db") as source:
        record(source, load_model(models / "clinic"), newcomers(24, 1))
        (odd,) = record(source, load_model(models / "clinic"), newcomers(1, 2), report=False)
        with source.writing() as connection:
            connection.execute(update(predictions).filter_by(id=odd.id).values(AWKWARD))
        write_snapshot(source, file)
        expected = rows_of(source)
    written, insert = [], merge.copy_rows
    monkeypatch.setattr(merge, "_ROWS_PER_STEP", 10)
    monkeypatch.setattr(merge, "copy_rows", lambda *a: written.extend(a[3]) or insert(*a))

    def run():
        written.clear()
        with open_snapshot(file) as snapshot:
            return merge_records(snapshot, store, OPERATOR, "backup"), len(written)

    return run, expected


def test_every_value_arrives_as_it_was_and_only_once(store, restore, tmp_path):
    run, expected = restore
    assert run() == (Merged(added=25), 25)
    assert rows_of(store) == expected
    assert run() == (Merged(present=25), 0)

    with store.writing() as connection:
        lost = [expected[place].id for place in (0, 13, 19, 24)]
        connection.execute(delete(predictions).where(predictions.c.id.in_(lost)))
    erase_patient(store, expected[15].patient, OPERATOR, tmp_path / "none")
    assert run() == (Merged(added=4, present=20, erased=1), 4)
    assert rows_of(store) == expected[:15] + expected[16:]


def test_a_row_that_another_restore_has_just_added_is_present(store, restore, monkeypatch):
    run, expected = restore
    run()
    monkeypatch.setattr(merge, "missing_from", lambda store, table, ids: set(ids))
    assert run() == (Merged(present=25), 25)
    assert rows_of(store) == expected
