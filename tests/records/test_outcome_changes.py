"""Previews of outcomes, corrections that name what they replace, and the dates in a table."""

import threading

import pytest

from reticent.errors import PatientError, TableError
from reticent.records import Caller, Grant
from reticent.records.access.log import read_accesses
from reticent.records.audit import changes
from reticent.records.audit.cases import Whose
from reticent.records.audit.changes import OutcomeChangedError, attach_as_seen
from reticent.records.audit.lookup import find_record, show_outcomes
from reticent.records.audit.outcome_tables import import_outcomes, preview_outcomes
from reticent.records.audit.reports import Report
from reticent.records.audit.withdrawals import reinstate, withdraw
from reticent.records.db.tables import outcomes, patient_outcomes
from reticent.schemas.records import AccessQuery, OutcomeQuery, OutcomeTableOptions
from reticent.tables import table_from_records
from tests.records.test_patient_outcomes import (
    NONE,
    THREE,
    chart,
    on,
    predict,
    rows_in,
    shown,
    sqlite,  # noqa: F401 - a fixture
    tell,
)
from tests.support import OPERATOR, codes

# ruff: noqa: F811 - the fixture is imported


def table(*rows, by="prediction_id", dates="outcome_date"):
    return table_from_records(
        [
            {by: who, "outcome": what, dates: str(on(year)) if year else ""}
            for who, what, year in rows
        ]
    )


def preview(store, rows, caller=OPERATOR, **options):
    return preview_outcomes(store, rows, OutcomeTableOptions(model="m", **options), caller)


def upload(store, rows, **options):
    return import_outcomes(store, rows, OutcomeTableOptions(model="m", **options), OPERATOR)


def patients(store, names):
    return [predict(store, 2015, patient=name)[0] for name in names]


def effects(found):
    return [
        (c.status, [(s.outcome, s.date and s.date.year) for s in c.standing], c.outcome)
        for c in found.changes
    ]


@pytest.mark.parametrize("by", ["prediction_id", "patient"])
def test_a_preview_stores_nothing_and_a_right_file_undoes_a_wrong_one(store, by):
    ids = patients(store, "abcde")
    a, b, c, d, e = ids if by == "prediction_id" else "abcde"
    upload(store, table((b, "event", 2017), (d, "event", 2018), by=by))
    upload(store, table((a, "event", 2020), (b, "event", 2019), (c, "competing", 2019), by=by))
    said = [(a, "last_contact", 2018), (b, "event", 2017), (c, "Remove", None)]
    right = table(*said, (d, "event", 2018), (e, "event", 2016), by=by)
    before = rows_in(store, outcomes), rows_in(store, patient_outcomes)

    careful = preview(store, right)
    assert [change.status for change in careful.changes[:3]] == [*["superseded"] * 2, "corrected"]
    found = preview(store, right, correction=True)
    assert effects(found) == [
        ("corrected", [("event", 2020)], "last_contact"),
        ("corrected", [("event", 2019)], "event"),
        ("corrected", [("competing", 2019)], None),
        ("unchanged", [("event", 2018)], "event"),
        ("recorded", [], "event"),
    ]
    assert [change.patient for change in found.changes] == list("abcde")
    with pytest.raises(OutcomeChangedError):
        upload(store, right, correction=True, confirm=careful.confirm)
    assert (rows_in(store, outcomes), rows_in(store, patient_outcomes)) == before

    assert upload(store, right, correction=True, confirm=found.confirm).statuses == found.statuses
    undone = [("last_contact", 2018), ("event", 2017), NONE, ("event", 2018), ("event", 2016)]
    assert shown(store, ids) == undone
    retried = upload(store, right, correction=True, confirm=found.confirm)
    assert retried.statuses["unchanged"] == 5


def test_a_report_between_preview_and_confirmation_stops_the_whole_file(store, monkeypatch):
    monkeypatch.setattr(changes, "PER_STEP", 2)
    ids = patients(store, "abc")
    tell(store, "event", 2020, about=ids[2])
    rows = table(*((name, "event", 2018) for name in ids))
    found = preview(store, rows)
    tell(store, "event", 2019, about=ids[2])  # the row's status stays as it was shown
    with pytest.raises(OutcomeChangedError, match="Nothing was stored"):
        upload(store, rows, confirm=found.confirm)
    assert shown(store, ids) == [NONE, NONE, ("event", 2019)]
    upload(store, rows, confirm=preview(store, rows).confirm)
    assert shown(store, ids) == [("event", 2018)] * 3


def test_each_transaction_checks_its_own_rows_again(store, monkeypatch):
    monkeypatch.setattr(changes, "PER_STEP", 2)
    ids = patients(store, "abc")
    rows = table(*((name, "event", 2018) for name in ids))
    found = preview(store, rows)

    def report_once_writing_has_begun():
        if shown(store, ids)[0] != NONE:
            tell(store, "event", 2019, about=ids[2])

    monkeypatch.setattr(store, "give_way", report_once_writing_has_begun)
    with pytest.raises(OutcomeChangedError, match="Only 2 of the reports were stored"):
        upload(store, rows, confirm=found.confirm)
    assert shown(store, ids)[2] == ("event", 2019)


def test_a_patients_rows_are_previewed_one_after_the_other(sqlite):
    ids = patients(sqlite, "a")
    rows = table(("a", "last_contact", 2017), ("a", "event", 2019), by="patient")
    found = preview(sqlite, rows)
    assert effects(found)[1] == ("recorded", [("last_contact", 2017)], "event")
    upload(sqlite, rows, confirm=found.confirm)
    assert shown(sqlite, ids) == [("event", 2019)]


def test_an_emptied_row_is_said_to_keep_its_outcome(sqlite):
    a, b = patients(sqlite, "ab")
    tell(sqlite, "event", 2019, about=b)
    rows = table((a, "", None), (b, "", None), ("unknown", "", None))
    (warning,) = preview(sqlite, rows).warnings
    assert warning.message.startswith(
        f"Rows that are empty, but have an outcome on record: {rows.row_numbers[1]}. It stays."
    )
    with pytest.raises(TableError, match="to remove an outcome, leave its date empty"):
        preview(sqlite, table((b, "remove", 2019)))


def test_an_id_that_a_spreadsheet_changed_is_named_with_its_row(sqlite):
    patients(sqlite, ["a", "007"])
    rows = table(("a", "event", 2018), ("7", "event", 2018), by="patient")
    (warning,) = preview(sqlite, rows).warnings
    assert f"no prediction by the model up to that date: {rows.row_numbers[1]}." in warning.message


def test_a_preview_shows_the_records_only_to_a_reader_and_is_logged(sqlite):
    (a,) = patients(sqlite, "a")
    tell(sqlite, "event", 2019)
    rows, reporting = table((a, "event", 2018)), Grant(frozenset({"outcomes"}))
    elsewhere = Grant(frozenset({"records"}), frozenset({"other"}))
    for grants in [(reporting,), (reporting, elsewhere)]:
        (change,) = preview(sqlite, rows, Caller("feed", grants=grants)).changes
        assert (change.patient, change.standing, len(change.replaces)) == (None, [], 1)
    assert preview(sqlite, rows).changes[0].standing[0].caller == "nurse"
    looked = read_accesses(sqlite, AccessQuery(patient="a", action="read"), OPERATOR).accesses
    assert [each.caller for each in looked] == ["feed", "feed", OPERATOR.name]
    assert all(each.detail == {"preview": True} for each in looked)
    empty = table(("a", "", None), by="patient")
    assert preview(sqlite, empty, Caller("feed", grants=(reporting, elsewhere))).warnings == []


def test_a_prediction_beside_another_patient_is_refused(sqlite):
    ids = patients(sqlite, ["a", "b", "007"])

    def sheet(*names):
        said = {"outcome": "event", "outcome_date": str(on(2018))}
        pairs = zip(names, ids, strict=True)
        return table_from_records([{"patient": p, **said, "prediction_id": i} for p, i in pairs])

    sorted_apart = sheet("b", "a", "007")
    with pytest.raises(TableError, match="not made for this patient") as caught:
        upload(sqlite, sorted_apart)
    assert [row for cell in caught.value.cells for row in cell.rows] == [1, 2]
    assert shown(sqlite, ids) == [NONE] * 3
    assert upload(sqlite, sheet("a", "", "7")).statuses["recorded"] == 3


def test_a_row_whose_prediction_was_withdrawn_meanwhile_is_named(sqlite):
    a, b = patients(sqlite, "ab")
    rows = table((a, "event", 2018), (b, "event", 2018))
    withdraw(sqlite, b, "Wrong values", OPERATOR)
    (warning,) = preview(sqlite, rows).warnings
    assert f"has been withdrawn: {rows.row_numbers[1]}." in warning.message
    reinstate(sqlite, b, OPERATOR)
    assert preview(sqlite, rows).warnings == []


def correct(store, about, outcome, year, replaces):
    report = Report(about, outcome, True, on(year), replaces=replaces)
    return attach_as_seen(store, [report], "doctor")[0]


@pytest.mark.parametrize("first", ["by id", "by patient", "chart"])
@pytest.mark.parametrize("by_patient", [False, True])
def test_a_correction_replaces_only_the_report_that_it_names(sqlite, first, by_patient):
    (name,) = patients(sqlite, "a")
    if first == "chart":
        chart(sqlite, "event", 2020)
    else:
        tell(sqlite, "event", 2020, about=name if first == "by id" else None)
    about = Whose("m", "a") if by_patient else name
    for outdated in ([], ["another"]):
        with pytest.raises(OutcomeChangedError):
            correct(sqlite, about, "last_contact", 2018, outdated)
    assert shown(sqlite, [name]) == [("event", 2020)]
    seen = find_record(sqlite, name).outcome_history[-1]
    if by_patient and first != "by id":
        seen = show_outcomes(sqlite, OutcomeQuery(patient="a"), OPERATOR).outcomes[0].standing
    assert correct(sqlite, about, "last_contact", 2018, [seen.id]) == "corrected"
    assert correct(sqlite, about, "last_contact", 2018, [seen.id]) == "unchanged"


def test_of_corrections_at_one_moment_only_one_is_stored(store):
    (name,) = patients(store, "a")
    start, stored = threading.Barrier(4), []

    def save(year):
        start.wait()
        try:
            stored.append(correct(store, name, "event", year, []))
        except OutcomeChangedError:
            stored.append("refused")

    threads = [threading.Thread(target=save, args=[2017 + n]) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(stored) == ["recorded", *["refused"] * 3]
    assert rows_in(store, outcomes) == 1


def test_one_bad_word_is_named_with_its_row_and_blames_no_other(sqlite):
    ids = predict(sqlite, *[2015] * 300)
    said = [(name, "event", 2018) for name in ids]
    said[198] = (ids[198], "death", 2018)
    rows = table(*said)
    with pytest.raises(TableError) as caught:
        upload(sqlite, rows)
    (fault,) = caught.value.cells
    assert (fault.rows, fault.column) == ([rows.row_numbers[198]], "outcome")

    undated = [(name, what, year if what == "death" else None) for name, what, year in said]
    with pytest.raises(TableError, match=f"row {rows.row_numbers[198]}, column 'outcome': with a"):
        upload(sqlite, table(*undated))


@pytest.mark.parametrize("dates", ["outcome_date", "Outcome date", "outcomeDate"])
def test_a_class_with_a_date_is_the_ending_that_it_means(sqlite, dates):
    a, b, c = ids = patients(sqlite, "abc")
    rows = table((a, "ill", 2021), (b, "well", 2016), (c, "well", None), dates=dates)
    assert codes(upload(sqlite, rows).warnings) == []
    assert shown(sqlite, ids) == [("event", 2021), ("last_contact", 2016), ("well", None)]


@pytest.mark.parametrize("by", ["prediction_id", "patient"])
def test_dates_under_another_name_are_not_passed_over(sqlite, by):
    ids = patients(sqlite, "a")
    rows = table((ids[0] if by == "prediction_id" else "a", "ill", 2021), by=by, dates="Date of dx")
    with pytest.raises(TableError, match="'Date of dx' may hold the outcomes' dates"):
        upload(sqlite, rows)
    upload(sqlite, rows, date="Date of dx")
    assert shown(sqlite, ids) == [("event", 2021)]


@pytest.mark.parametrize("by_patient", [False, True])
def test_one_of_several_classes_cannot_be_dated_after_the_horizon(sqlite, by_patient):
    ids = predict(sqlite, 2015, classes=THREE)
    about = None if by_patient else ids[0]
    with pytest.raises(PatientError, match="after the prediction's horizon"):
        tell(sqlite, "B", 2021, about=about)
    assert tell(sqlite, "B", 2017, about=about) == "recorded"
    ids += predict(sqlite, 2019, classes=THREE)
    assert tell(sqlite, "C", 2021, about=None if by_patient else ids[1]) == "recorded"
    assert shown(sqlite, ids) == [("B", 2017), ("C", 2021)]
