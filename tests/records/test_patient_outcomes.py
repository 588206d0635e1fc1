"""Outcomes by patient and from charts, on both databases."""

import threading
from datetime import date

import pytest
from sqlalchemy import event, func, select

from reticent.errors import DataError, PatientError
from reticent.records import Caller
from reticent.records.access.log import read_accesses
from reticent.records.audit.cases import Whose
from reticent.records.audit.chart_outcomes import ChartOutcome, note_export, report_charts
from reticent.records.audit.classes import ClassColumns, stored_classes
from reticent.records.audit.entries import Batch, Entry, add_batches, add_large_batch
from reticent.records.audit.export import export_csv
from reticent.records.audit.lookup import Selection, find_record, show_outcomes
from reticent.records.audit.meanings import Meaning, _death_in_charts, _death_in_study
from reticent.records.audit.outcome_tables import import_outcomes
from reticent.records.audit.outcomes import Report, attach
from reticent.records.db.ids import new_ids
from reticent.records.db.store import Store
from reticent.records.db.tables import outcomes, patient_outcomes, predictions
from reticent.records.maintenance.merge import merge_records
from reticent.records.maintenance.removal import erase_patient, prune
from reticent.records.maintenance.snapshot import open_snapshot, write_snapshot
from reticent.schemas.records import AccessQuery, OutcomeQuery, OutcomeTableOptions
from reticent.schemas.times import now
from reticent.study.fhir import Events
from reticent.study.schema import Study
from reticent.tables import read_table
from tests.support import OPERATOR, codes, parse_csv

TWO = ClassColumns(0.9, None, "well", "ill", None)
THREE = ClassColumns(0.9, None, "", "", '{"thresholds":{"A":0.9,"B":0.9,"C":0.9},"labels":{}}')
RESULT = (
    '{"predicted_class":"well","uncertainty_estimate":1,"source":null,"risk":null,'
    '"reason":null,"warnings":[]}'
)
NONE = (None, None)


def on(year):
    return date(year, 6, 1)


def entry(year, patient="a", model="m", version="1", classes=TWO, horizon=3.0):
    time = now().isoformat(" ", "microseconds")
    as_of = f"{year}-01-01 00:00:00.000000" if year else time
    head = (*new_ids(1), time, as_of, "test", model, version, *classes, patient)
    return Entry(*head, "well", None, "{}", RESULT, None, horizon, None, None)


def predict(store, *years, **how):
    entries = [entry(year, **how) for year in years]
    add_batches(store, [Batch(entries)])
    return [each.id for each in entries]


def tell(store, outcome, year=None, *, about=None, correction=False, death="competing"):
    report = Report(about or Whose("m", "a"), outcome, correction, year and on(year))
    meanings = {"m": Meaning(stored_classes(TWO), death)}.get
    return attach(store, [report], "nurse", None, meanings)[0]


def chart(store, outcome, year, source="hook", seen=None, resource=None, censored=None):
    found = ChartOutcome("a", outcome, year and on(year), resource or f"Resource/{year}")
    found = found._replace(censored_on=censored and on(censored))
    return report_charts(store, "m", [found], source, "ehr", seen and on(seen))[0]


def export(store, outcome, year, until, **more):
    status = chart(store, outcome, year, "export", until, **more)
    note_export(store, "m", on(until), "job")
    return status


def shown(store, ids):
    found = [find_record(store, name) for name in ids]
    return [(r.outcome, r.outcome_date and r.outcome_date.year) for r in found]


def counted(store, ids):
    query = select(predictions.c.id, predictions.c.outcome, predictions.c.outcome_date)
    with store.reading() as connection:
        found = {name: (what, day and day.year) for name, what, day in connection.execute(query)}
    return [found[name] for name in ids]


@pytest.mark.parametrize(
    ("moment", "covered"), [("03:00", True), ("13:00", False), ("00:00", False)]
)
def test_an_outcome_covers_the_evening_of_its_day_west_of_utc(store, moment, covered):
    made = entry(2020)._replace(as_of=f"2020-06-02 {moment}:00.000000")
    add_batches(store, [Batch([made])])
    tell(store, "event", 2020)
    assert shown(store, [made.id]) == [("event", 2020) if covered else NONE]


def test_a_contact_does_not_censor_beside_an_event_that_was_reported_by_id(store):
    ids = [*predict(store, 2018, horizon=2.0), *predict(store, 2018, horizon=4.0)]
    tell(store, "event", 2021, about=ids[1])
    assert tell(store, "last_contact", 2019) == "superseded"
    assert shown(store, ids) == [NONE, ("event", 2021)]
    tell(store, "event", 2021)
    assert shown(store, ids) == [("event", 2021)] * 2


def rows_in(store, table):
    with store.reading() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def statements_of(store):
    verbs = []
    event.listen(store._engine, "before_cursor_execute", lambda *a: verbs.append(a[2].split()[0]))
    return verbs


@pytest.fixture
def sqlite(tmp_path):
    with Store(tmp_path / "only.db") as store:
        yield store


def test_one_report_reaches_each_earlier_prediction_and_those_back_dated_later(store):
    ids = [*predict(store, 2018), *predict(store, 2019, version="2", horizon=5.0)]
    others = [
        *predict(store, 2021),
        *predict(store, 2018, model="other"),
        *predict(store, 2018, patient="b"),
    ]
    assert tell(store, "event", 2020) == "recorded"
    large = entry(2016)
    add_large_batch(store, Batch([large]))
    ids += [*predict(store, 2017), large.id]
    others += predict(store, 2022, None)
    assert counted(store, ids) == [("event", 2020)] * 4
    assert counted(store, others) == [NONE] * 5
    assert tell(store, "ill", 2020) == "unchanged"
    assert (rows_in(store, outcomes), rows_in(store, patient_outcomes)) == (4, 1)

    assert tell(store, "event", 2017) == "corrected"
    assert shown(store, ids) == [NONE, NONE, ("event", 2017), ("event", 2017)]
    assert tell(store, "event", 2020) == "superseded"
    assert tell(store, None) == "corrected"
    assert counted(store, [*ids, *predict(store, 2015)]) == [NONE] * 5


def test_a_prediction_for_now_looks_nothing_up(sqlite):
    tell(sqlite, "last_contact", 2020)
    verbs = statements_of(sqlite)
    predict(sqlite, None)
    assert verbs == []
    assert counted(sqlite, predict(sqlite, 2019)) == [("last_contact", 2020)]


def test_the_first_event_is_not_hidden(sqlite):
    ids = predict(sqlite, 2018, 2021)
    steps = [("last_contact", 2019), ("event", 2020), ("last_contact", 2022), ("competing", 2023)]
    assert [tell(sqlite, *step) for step in steps] == ["recorded"] * 2 + ["superseded"] * 2
    assert tell(sqlite, "event", 2022) == "superseded"  # a second one
    assert shown(sqlite, ids) == [("event", 2020), NONE]
    assert tell(sqlite, "event", 2022, correction=True) == "corrected"
    assert shown(sqlite, ids) == [("event", 2022)] * 2


def test_reports_by_id_and_by_patient_meet(sqlite):
    first, second = ids = predict(sqlite, 2018, 2021)
    tell(sqlite, "event", 2019, about=first)
    tell(sqlite, "last_contact", 2021, about=second)
    assert tell(sqlite, "last_contact", 2023) == "recorded"
    assert shown(sqlite, ids) == [("event", 2019), ("last_contact", 2023)]
    assert tell(sqlite, "last_contact", 2020, correction=True) == "corrected"
    assert shown(sqlite, ids) == [("last_contact", 2020), ("last_contact", 2021)]


def test_a_death_before_a_later_assessment_is_refused(sqlite):
    first, _ = ids = predict(sqlite, 2018, 2021)
    for how in ({}, {"correction": True}, {"about": first}):
        with pytest.raises(PatientError, match="a death, but the patient was assessed on a later"):
            tell(sqlite, "competing", 2020, **how)
    with pytest.raises(PatientError, match="a death"):
        tell(sqlite, "event", 2020, death="event")
    assert chart(sqlite, "competing", 2020) == "refused"
    assert rows_in(sqlite, patient_outcomes) == 0
    assert tell(sqlite, "competing", 2020, about=first, correction=True) == "recorded"
    assert tell(sqlite, "competing", 2019, death=None) == "corrected"  # such as a transplant
    assert shown(sqlite, ids) == [("competing", 2019), NONE]


@pytest.mark.parametrize(
    ("positive", "competing", "death"),
    [("1", ["2"], "competing"), ("dead", ["transplant"], "event"), ("relapse", ["graft"], None)],
)
def test_the_study_says_which_ending_is_death(positive, competing, death):
    study = Study(target="status", follow_up="years", horizon=3, competing=competing)
    assert _death_in_study(study, positive) == death


def test_the_mapping_says_which_ending_is_death():
    assert _death_in_charts(Events(event=["death"])) == "event"
    assert _death_in_charts(Events(event=["snomed|1"], competing=["death"])) == "competing"
    assert _death_in_charts(Events(event=["snomed|1"], competing=["death", "snomed|2"])) is None


def test_a_class_without_a_date_must_answer_one_question(sqlite):
    with pytest.raises(PatientError, match="no prediction for the patient"):
        tell(sqlite, "ill")
    ids = predict(sqlite, 2018, 2018)
    assert tell(sqlite, "ILL") == "recorded"
    ids += predict(sqlite, 2017)
    assert tell(sqlite, "ill") == "unchanged"
    assert shown(sqlite, ids) == [("ill", None), ("ill", None), NONE]
    with pytest.raises(PatientError, match="look ahead to different days"):
        tell(sqlite, "well")


def test_each_prediction_takes_the_next_of_several_classes(sqlite):
    ids = predict(sqlite, 2018, 2022, classes=THREE, horizon=None)
    assert [tell(sqlite, "b", 2023), tell(sqlite, "A", 2019)] == ["recorded", "corrected"]
    assert [tell(sqlite, "B", 2023), tell(sqlite, "A", 2019)] == ["unchanged"] * 2
    assert tell(sqlite, "C", 2024) == "corrected"
    assert shown(sqlite, ids) == [("A", 2019), ("C", 2024)]
    ids += predict(sqlite, None, classes=THREE, horizon=None)
    assert tell(sqlite, "B") == "recorded"
    assert shown(sqlite, ids) == [("A", 2019), ("C", 2024), ("B", None)]


def test_a_hooks_outcome_is_shown_at_once_and_counts_when_an_export_reaches_it(store):
    ids = predict(store, 2018, 2020)
    assert export(store, "last_contact", 2019, until=2020) == "recorded"
    assert chart(store, "event", 2022) == "recorded"
    record = find_record(store, ids[0])
    assert (record.outcome_source, record.outcome_resource) == ("hook", "Resource/2022")
    assert [(r.source, r.waiting) for r in record.outcome_history] == [
        ("export", False),
        ("hook", True),
    ]
    assert counted(store, ids) == [("last_contact", 2019), NONE]
    export(store, "last_contact", 2021, until=2021)  # which cannot know of the event
    assert counted(store, ids) == [("last_contact", 2021)] * 2
    assert shown(store, ids) == [("event", 2022)] * 2
    assert export(store, "event", 2022, until=2023) == "unchanged"
    assert counted(store, ids) == [("event", 2022)] * 2
    assert not find_record(store, ids[0]).outcome_waiting

    verbs = statements_of(store)
    assert chart(store, "event", 2022) == "unchanged"
    assert chart(store, "last_contact", 2021, "export", 2021) == "superseded"
    assert chart(store, "last_contact", 2019, "export", 2020) == "superseded"
    assert set(verbs) == {"SELECT"}


def test_a_death_beyond_follow_up_is_shown_while_its_last_contact_counts(store):
    ids = predict(store, 2018, 2020)
    assert export(store, "competing", 2021, until=2022, censored=2019) == "recorded"
    ids += predict(store, 2017)
    censored = [("last_contact", 2019), NONE, ("last_contact", 2019)]
    assert (shown(store, ids), counted(store, ids)) == ([("competing", 2021)] * 3, censored)
    record = find_record(store, ids[0])
    assert (record.outcome_waiting, record.outcome_history[-1].censored_on) == (False, on(2019))

    assert export(store, "competing", 2021, until=2022, censored=2019) == "unchanged"
    assert chart(store, "competing", 2021) == "unchanged"  # a hook may lack the Encounters
    assert (counted(store, ids), rows_in(store, patient_outcomes)) == (censored, 1)
    assert export(store, "competing", 2021, until=2023) == "recorded"  # due back by now
    assert counted(store, ids) == [("competing", 2021)] * 3
    assert export(store, "competing", 2021, until=2022, censored=2019) == "superseded"


def test_an_export_decides_whether_a_hooks_death_counts_unless_a_person_reports_it(sqlite):
    ids = predict(sqlite, 2018)
    chart(sqlite, "competing", 2021)
    export(sqlite, "competing", 2021, until=2022, censored=2019)
    assert counted(sqlite, ids) == [("last_contact", 2019)]
    assert tell(sqlite, "competing", 2021) == "recorded"
    assert counted(sqlite, ids) == shown(sqlite, ids) == [("competing", 2021)]


def test_a_chart_revises_a_chart(sqlite):
    ids = predict(sqlite, 2018, 2020)
    export(sqlite, "event", 2021, until=2022)
    assert chart(sqlite, "last_contact", 2019, "bundle") == "corrected"
    assert shown(sqlite, ids) == [("last_contact", 2019), NONE]
    assert counted(sqlite, ids) == [("event", 2021)] * 2
    export(sqlite, "last_contact", 2019, until=2023)
    assert counted(sqlite, ids) == [("last_contact", 2019), NONE]
    assert export(sqlite, "event", 2021, until=2022) == "superseded"
    assert chart(sqlite, "last_contact", 2018) == "superseded"
    assert shown(sqlite, ids) == [("last_contact", 2019), NONE]


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("said", [("event", 2020), ("last_contact", 2019), NONE, ("well", None)])
def test_a_chart_never_overrides_a_persons_correction(sqlite, by_id, said):
    ids = predict(sqlite, 2018)
    chart(sqlite, "event", 2021)
    assert tell(sqlite, *said, about=by_id and ids[0], correction=True) == "corrected"
    export(sqlite, "event", 2021, until=2022)
    export(sqlite, "event", 2022, until=2023)
    assert shown(sqlite, ids) == counted(sqlite, ids) == [said]


@pytest.mark.parametrize("by_id", [False, True])
def test_a_chart_adds_only_later_news_to_a_persons_contact(sqlite, by_id):
    ids = predict(sqlite, 2018)
    about = by_id and ids[0]
    chart(sqlite, "event", 2022)
    assert tell(sqlite, "last_contact", 2023, about=about) == "superseded"
    assert tell(sqlite, "last_contact", 2020, about=about) == "recorded"
    assert (shown(sqlite, ids), counted(sqlite, ids)) == (
        [("event", 2022)],
        [("last_contact", 2020)],
    )
    export(sqlite, "event", 2022, until=2023)
    assert counted(sqlite, ids) == [("event", 2022)]
    export(sqlite, "event", 2019, until=2024)
    assert shown(sqlite, ids) == counted(sqlite, ids) == [("last_contact", 2020)]


@pytest.mark.parametrize("by_id", [False, True])
def test_what_a_person_confirms_counts_and_stays(sqlite, by_id):
    ids = predict(sqlite, 2018)
    chart(sqlite, "event", 2021)
    assert tell(sqlite, "event", 2021, about=by_id and ids[0]) == "recorded"
    assert counted(sqlite, ids) == [("event", 2021)]
    export(sqlite, "last_contact", 2022, until=2026)
    assert shown(sqlite, ids) == [("event", 2021)]


def test_a_contact_that_moves_every_night_takes_no_more_room(sqlite):
    ids = predict(sqlite, 2018)
    for year in range(2019, 2024):
        export(sqlite, "last_contact", year, until=year, resource="Patient/a")
    assert counted(sqlite, ids) == [("last_contact", 2023)]
    assert (rows_in(sqlite, outcomes), rows_in(sqlite, patient_outcomes)) == (1, 1)


def imported(store, path, text, **options):
    path.write_text(text)
    return import_outcomes(store, read_table(path, []), OutcomeTableOptions(**options), OPERATOR)


def test_a_file_may_name_patients(sqlite, tmp_path):
    ids, file = predict(sqlite, 2018), tmp_path / "outcomes.csv"
    text = (
        "patient,outcome,outcome_date\n"
        "a,last_contact,2019-06-01\na,event,2020-06-01\ntypo,event,2020-06-01\n"
    )
    with pytest.raises(DataError, match="name the model"):
        imported(sqlite, file, text)
    with pytest.raises(DataError, match=r"row 5, .* listed earlier with another outcome"):
        imported(sqlite, file, text + "a,event,2021-06-01\n", model="m")
    result = imported(sqlite, file, text, model="m")
    assert (result.statuses["recorded"], codes(result.warnings)) == (3, ["no_earlier_prediction"])
    history = find_record(sqlite, ids[0]).outcome_history
    assert [report.outcome for report in history] == ["last_contact", "event"]


def test_an_export_that_is_imported_again_confirms_no_chart(sqlite, tmp_path):
    ids = predict(sqlite, 2018)
    chart(sqlite, "event", 2021)
    text = "".join(export_csv(sqlite, Selection(), OPERATOR))
    (row,) = parse_csv(text)
    origin = [row[f"outcome_{name}"] for name in ("source", "resource", "waiting")]
    assert origin == ["hook", "Resource/2021", "yes"]
    assert imported(sqlite, tmp_path / "o.csv", text).statuses["unchanged"] == 1
    chart(sqlite, "last_contact", 2020)
    assert imported(sqlite, tmp_path / "o.csv", text).statuses["superseded"] == 1
    assert counted(sqlite, ids) == [NONE]


def test_an_export_that_is_imported_again_confirms_no_uncounted_death(sqlite, tmp_path):
    ids = predict(sqlite, 2018)
    export(sqlite, "competing", 2021, until=2022, censored=2019)
    text = "".join(export_csv(sqlite, Selection(), OPERATOR))
    assert imported(sqlite, tmp_path / "o.csv", text).statuses["unchanged"] == 1
    assert counted(sqlite, ids) == [("last_contact", 2019)]


def test_a_limited_caller_neither_reports_nor_sees_another_models(sqlite):
    tell(sqlite, "event", 2020)
    with pytest.raises(PatientError, match="no model has this name"):
        attach(sqlite, [Report(Whose("m", "a"), None)], "t", {"other"})
    asked, limited = OutcomeQuery(patient="a"), Caller("key", models=frozenset({"other"}))
    assert show_outcomes(sqlite, asked, limited).outcomes == []
    assert show_outcomes(sqlite, asked, OPERATOR).outcomes[0].standing.caller == "nurse"
    looked = read_accesses(sqlite, AccessQuery(patient="a"), OPERATOR).accesses
    assert [(each.caller, each.count) for each in looked] == [("key", 0), (OPERATOR.name, 1)]


def test_reports_are_restored_unless_erased_and_expire_with_the_predictions(
    store, sqlite, tmp_path
):
    def restore(source, target, name):
        write_snapshot(source, tmp_path / name)
        with open_snapshot(tmp_path / name) as snapshot:
            merge_records(snapshot, target, OPERATOR, name)

    export(store, "event", 2020, until=2021)
    tell(store, "event", 2020, about=Whose("m", "b"))
    ids = predict(sqlite, 2018)
    restore(store, sqlite, "first.db")
    assert counted(sqlite, ids) == [("event", 2020)]
    erase_patient(store, "b", OPERATOR, tmp_path)
    restore(sqlite, store, "second.db")
    restore(store, sqlite, "third.db")
    assert counted(store, ids) == [("event", 2020)]
    assert rows_in(store, patient_outcomes) == rows_in(sqlite, patient_outcomes) == 1

    tell(store, "event", 2020, about=Whose("m", "c"))
    kept = entry(2017)._replace(id="f" * 8 + ids[0][8:])  # made after the limit
    add_batches(store, [Batch([kept])])
    assert prune(store, -1, OPERATOR) == 1
    assert rows_in(store, patient_outcomes) == 1


def test_a_report_and_a_back_dated_prediction_at_one_moment_find_each_other(store):
    patients, ids = [f"p{n}" for n in range(25)], []
    together = threading.Barrier(2, timeout=20)

    def report():
        for patient in patients:
            together.wait()
            tell(store, "event", 2020, about=Whose("m", patient))

    reporter = threading.Thread(target=report)
    reporter.start()
    for patient in patients:
        together.wait()
        ids += predict(store, 2018, patient=patient)
    reporter.join()
    assert set(counted(store, ids)) == {("event", 2020)}
