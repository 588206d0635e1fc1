"""A prediction's earlier visits, in look-ups, exports, backups and erasures."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from reticent.cohort.inputs.histories import Earlier, Histories
from reticent.persistence.storage import load_model
from reticent.records.audit.entries import Batch, Subject, add_batches, make_entries
from reticent.records.audit.export import export_csv
from reticent.records.audit.lookup import Selection, page_of
from reticent.records.db.store import Store
from reticent.records.maintenance.merge import merge_records
from reticent.records.maintenance.removal import erase_patient
from reticent.records.maintenance.snapshot import open_snapshot, write_snapshot
from tests.support import OPERATOR, ROOT, parse_csv

TODAY = datetime.fromisoformat("2025-03-01T09:30")
VISITS = [
    (datetime.fromisoformat("2024-02-29"), {"mmse": 28, "sex": "male"}),
    (datetime.fromisoformat("2022-12-31"), {"mmse": 30, "tau": 7.654321}),
]


@pytest.fixture(scope="module")
def saved(models):
    return load_model(models / "clinic")


def add(store, saved, histories):
    model, values, names = saved.model, histories.current, list("abc"[: len(histories)])
    answers, subjects = model.predict(values, names), [Subject(name, TODAY) for name in names]
    thresholds = model.thresholds(None)
    entries = make_entries(saved, thresholds, "test", subjects, values, answers, histories)
    add_batches(store, [Batch(entries)])


def add_three(store, saved):
    inputs = saved.model.inputs
    values = inputs.read([{"age": 70, "mmse": 25}] * 3)
    add(store, saved, inputs.read_histories(values, [TODAY] * 3, [VISITS, [], None]))


def records_of(store):
    return page_of(store, Selection(), None, 100).predictions


def exported(store):
    rows = parse_csv("".join(export_csv(store, Selection(), OPERATOR)))
    return [row["history"] for row in rows]


def test_a_record_and_its_export_tell_visits_from_none_and_from_unknown(store, saved):
    add_three(store, saved)
    followed, first, unknown = (record.history for record in records_of(store))
    expected = [(day.replace(tzinfo=UTC), features) for day, features in reversed(VISITS)]
    assert [(visit.as_of, visit.features) for visit in followed] == expected
    assert (first, unknown) == ([], None)
    cell, *others = exported(store)
    assert json.loads(cell) == [{"as_of": d.isoformat(), "features": f} for d, f in expected]
    assert others == ["[]", ""]


def test_visits_that_were_counted_in_hours_keep_their_times(store, saved):
    values = saved.model.inputs.read([{"age": 70}] * 2)
    earlier = Earlier(np.array([50 / 24 / 365.25]), values[1:])
    add(store, saved, Histories.of_patients(values[:1], [earlier]))
    ((visit,),) = (record.history for record in records_of(store))
    assert visit.as_of == TODAY.replace(tzinfo=UTC) - timedelta(hours=50)


def test_a_history_too_long_for_a_spreadsheets_cell_is_named(store, saved, monkeypatch):
    monkeypatch.setattr("reticent.records.audit.export._LONGEST_CELL", 100)
    add_three(store, saved)
    assert exported(store)[0] == "2 visits, too long for a cell. Look the prediction up by its id."


def test_a_backup_restores_histories_and_an_erasure_leaves_no_byte(store, saved, tmp_path):
    add_three(store, saved)
    write_snapshot(store, tmp_path / "copy.db")
    with Store(tmp_path / "new.db") as new, open_snapshot(tmp_path / "copy.db") as snapshot:

        def on_disk():
            return any(b"7.654321" in file.read_bytes() for file in tmp_path.glob("new.db*"))

        merge_records(snapshot, new, OPERATOR, "copy")
        assert records_of(new) == records_of(store)
        assert on_disk()
        erase_patient(new, "a", OPERATOR, tmp_path / "none")
        assert not on_disk()


@pytest.mark.parametrize("revision", ["0001", "0002", "0005", "0006"])
def test_released_records_are_restored_whole_into_either_database(store, revision, tmp_path):
    file = ROOT / f"tests/fixtures/records/format-{revision}.db"
    with open_snapshot(file) as snapshot:
        merge_records(snapshot, store, OPERATOR, "old")
    with Store(shutil.copy(file, tmp_path)) as opened:
        assert records_of(store) == records_of(opened)
    assert any(record.history for record in records_of(store)) == (revision == "0006")
