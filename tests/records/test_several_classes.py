"""Records and outcomes of a model with several classes."""

from datetime import timedelta

import pytest

from reticent.errors import PatientError
from reticent.outcomes import outcome_of
from reticent.outcomes.classes import SeveralClasses
from reticent.persistence.storage import load_model
from reticent.records.audit.classes import class_columns
from reticent.records.audit.entries import Batch, add_batches
from reticent.records.audit.export import export_csv
from reticent.records.audit.lookup import Selection, find_record, page_of
from reticent.records.audit.outcome_tables import import_outcomes
from reticent.records.audit.outcomes import Report, attach
from reticent.records.db.ids import new_ids
from reticent.records.db.store import Store
from reticent.records.maintenance.merge import merge_records
from reticent.records.maintenance.removal import erase_patient
from reticent.records.maintenance.snapshot import open_snapshot, write_snapshot
from reticent.schemas.records import OutcomeTableOptions
from reticent.schemas.thresholds import Thresholds
from reticent.schemas.times import now
from reticent.study.schema import Study
from reticent.tables import read_table
from tests.simulations import diagnoses
from tests.support import OPERATOR, codes, newcomers, parse_csv, record

TODAY = now().date()
YESTERDAY = TODAY - timedelta(days=1)


@pytest.fixture(scope="module")
def saved(differential, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "differential"
    differential.save(folder)
    return load_model(folder)


def records_of(store):
    return page_of(store, Selection(), None, 100).predictions


def predict(store, saved, count=1, **settings):
    patients = diagnoses.records(count, 1)
    return [e.id for e in record(store, saved, patients, years_ago=1, report=False, **settings)]


def tell(store, prediction, outcome, day=None):
    (status,) = attach(store, [Report(prediction, outcome, day=day)], "test")
    found = find_record(store, prediction)
    return status, found.outcome, found.outcome_date


def test_a_record_has_every_class_and_threshold_and_no_positive_class(store, saved):
    predict(store, saved, threshold=0.8)
    predict(store, saved, threshold={"FTD": 0.95})
    common, apart = records_of(store)
    assert (common.threshold, common.positive_class) == (0.8, None)
    assert common.thresholds == {"AD": 0.8, "FTD": 0.8, "LBD": 0.8}
    assert (apart.threshold, apart.thresholds) == (None, {"AD": 0.9, "FTD": 0.95, "LBD": 0.9})


def test_an_outcome_is_a_class_in_any_letter_case_with_or_without_a_date(store, saved):
    (prediction,) = predict(store, saved)
    assert tell(store, prediction, "lbd") == ("recorded", "LBD", None)
    assert tell(store, prediction, "Ftd", YESTERDAY) == ("corrected", "FTD", YESTERDAY)
    assert tell(store, prediction, "AD", TODAY) == ("corrected", "AD", TODAY)
    assert tell(store, prediction, "FTD", YESTERDAY) == ("superseded", "AD", TODAY)
    assert tell(store, prediction, None) == ("corrected", None, None)


@pytest.mark.parametrize(
    "said", [("event", TODAY), ("last_contact", None), ("PSP", None), ("", None), (None, TODAY)]
)
def test_anything_else_is_refused_with_the_classes(store, saved, said):
    (prediction,) = predict(store, saved)
    with pytest.raises(PatientError) as caught:
        tell(store, prediction, *said)
    assert caught.value.problems[0].message == "expected one of 'AD', 'FTD', 'LBD'"


def test_a_class_may_be_named_like_an_ending(store, saved):
    (entry,) = record(store, saved, diagnoses.records(1), years_ago=1, report=False)
    outcome = SeveralClasses(("competing", "event", "last_contact"))
    (prediction,), classes = new_ids(1), class_columns(outcome, Thresholds.of(0.9, 3))
    add_batches(store, [Batch([entry._replace(id=prediction, **classes._asdict())])])
    assert tell(store, prediction, "Event") == ("recorded", "event", None)
    assert tell(store, prediction, "last_contact", YESTERDAY)[0] == "corrected"
    assert tell(store, prediction, "competing", YESTERDAY)[0] == "corrected"
    assert tell(store, prediction, "last_contact", TODAY) == ("corrected", "last_contact", TODAY)


@pytest.mark.parametrize("classes", [("other", "AD"), ("AD", "FTD", "other")])
def test_a_label_that_training_merged_is_its_class(store, saved, classes):
    (entry,) = record(store, saved, diagnoses.records(1), report=False)
    outcome = outcome_of(Study(target="dx", merge={"PSP": "Other"}), classes)
    (prediction,) = new_ids(1)
    columns = class_columns(outcome, Thresholds.of(0.9, len(classes)))
    add_batches(store, [Batch([entry._replace(id=prediction, **columns._asdict())])])
    assert tell(store, prediction, "psp") == ("recorded", "other", None)
    assert find_record(store, prediction).positive_class == outcome.positive_class


def test_an_export_has_the_chances_and_can_be_imported_again(store, saved, models, tmp_path):
    first, _ = predict(store, saved, 2, threshold=0.999)
    tell(store, first, "AD", YESTERDAY)
    record(store, load_model(models / "clinic"), newcomers(1, 1))
    text = "".join(export_csv(store, Selection(), OPERATOR))
    several, _, two = parse_csv(text)
    result = find_record(store, first).result
    assert several["possible_classes"].split("|") == result["possible_classes"]
    for name, chance in result["probabilities"].items():
        assert float(several[f"probability_{name}"]) == chance
    assert (several["threshold_LBD"], several["positive_threshold"]) == ("0.999", "")
    assert (two["positive_threshold"], two["probability_AD"], two["example"]) == ("0.9", "", "")
    (tmp_path / "back.csv").write_text(text)
    table = read_table(tmp_path / "back.csv", ["outcome"])
    imported = import_outcomes(store, table, OutcomeTableOptions(), OPERATOR)
    assert (imported.statuses["unchanged"], codes(imported.warnings)) == (2, [])
    assert "possible" not in "".join(export_csv(store, Selection(model="clinic"), OPERATOR))


def test_a_backup_restores_them_and_an_erasure_removes_them(store, saved, tmp_path):
    first, second = predict(store, saved, 2, threshold={"AD": 0.7})
    tell(store, second, "AD", YESTERDAY)
    write_snapshot(store, tmp_path / "copy.db")
    with Store(tmp_path / "new.db") as new, open_snapshot(tmp_path / "copy.db") as snapshot:
        merge_records(snapshot, new, OPERATOR, "copy")
        assert records_of(new) == records_of(store)
        assert tell(new, first, "ftd") == ("recorded", "FTD", None)
        erase_patient(new, "p1-0", OPERATOR, tmp_path / "none")
        assert [each.prediction_id for each in records_of(new)] == [second]
