"""REDCap's exports give the cohort of the same patients in a plain table."""

import numpy as np
import pytest

import reticent
from reticent.cohort.assembly import read_cohort
from reticent.persistence.storage import load_model
from reticent.records.db.store import Store
from reticent.study.files import open_study
from reticent.tables import layout
from tests.support import codes, make_cohort, make_records, parse_csv, run, train, write_csv

RECORDS = make_records(100)
RAW = ("redcap_event_name", "redcap_repeat_instrument", "redcap_repeat_instance", "visit_complete")
LABELLED = ("Event Name", "Repeat Instrument", "Repeat Instance", "Complete?")
EVENTS = {"baseline_event": "baseline", "outcome_event": "Year 4"}
DICTIONARY = """\
Variable / Field Name,Form Name,Field Type,Field Label,"Choices, Calculations, OR Slider Labels",\
Text Validation Type OR Show Slider Number,Text Validation Min,Text Validation Max,Identifier?
id,visit,text,Record ID,,,,,
mmse,visit,text,<b>Mini-Mental</b>,,integer,0,30,
sex,visit,radio,Sex,"1, female | 2, male | 9, not asked",,,,
zip,visit,text,Postcode,,integer,,,y
outcome,end,radio,Converted,"1, Yes | 2, No",,,,
"""


def export(names=RAW, records=RECORDS):
    """Tau is in a repeating instrument, and a later visit has the outcome and a telltale MMSE."""
    raw = names is RAW
    first, later = ("baseline_arm_1", "year_4_arm_1") if raw else ("Baseline (Arm 1: A)", "Year 4")
    blank = dict.fromkeys(RECORDS[0], "")

    def row(record, own, **cells):
        return (
            {"id": record["id"]}
            | dict(zip(names, (*own, 2), strict=True))
            | blank
            | {"id": record["id"]}
            | cells
        )

    rows = []
    for r in records:
        rows += [
            row(r, (first, "", ""), age=r["age"], mmse=r["mmse"], sex=r["sex"]),
            row(r, (first, "labs", 10), tau=50),
            row(r, (first, "labs", 2), tau=r["tau"]),
            row(r, (later, "", ""), mmse=30 * (r["outcome"] == "stable"), outcome=r["outcome"]),
        ]
    return rows


@pytest.mark.parametrize("names", [RAW, LABELLED])
def test_events_and_repeats_join_into_one_row_for_each_patient(names):
    plain, joined = (
        make_cohort(RECORDS)[0],
        make_cohort(export(names), **EVENTS, repeats="first")[0],
    )
    np.testing.assert_array_equal(joined.values, plain.values)
    np.testing.assert_array_equal(joined.labels, plain.labels)
    last = make_cohort(export(names), **EVENTS, repeats="last", keep="tau")[0]
    assert set(last.values[:, 2]) == {50}
    assert "repeats_left_out" in codes(make_cohort(export(names), **EVENTS)[0].notices)


def test_events_are_never_chosen_unasked():
    with pytest.raises(reticent.DataError, match=r"'baseline_arm_1', 'year_4_arm_1'.*--baseline"):
        make_cohort(export())
    with pytest.raises(reticent.DataError, match="no event 'screening', only 'baseline_arm_1'"):
        make_cohort(export(), baseline_event="screening")
    with pytest.raises(reticent.DataError, match="outcome's event with --outcome-event"):
        make_cohort(export(), baseline_event="baseline")


def test_an_export_is_predicted_as_it_was_trained_on_across_blocks(tmp_path, monkeypatch):
    model = train(export(), **EVENTS, repeats="first").save(tmp_path / "model")
    monkeypatch.setattr(layout, "BLOCK_BYTES", 5000)
    long, plain = (
        parse_csv(run("predict", model, write_csv(tmp_path / "new.csv", rows)).stdout)
        for rows in (export(), RECORDS)
    )
    assert long == plain


def test_an_instrument_that_holds_the_outcome_gives_a_row_for_each_instance():
    rows = []
    for r in RECORDS:
        start = {"id": r["id"], "redcap_repeat_instrument": ""}
        rows.append(start | {"age": r["age"]})
        visit = start | {"redcap_repeat_instrument": "visit", "outcome": r["outcome"]}
        rows += [visit | {"mmse": r["mmse"] - decline} for decline in (0, 1)]
    expected = [[r["age"], r["mmse"] - decline] for r in RECORDS for decline in (0, 1)]
    assert make_cohort(rows)[0].values.tolist() == expected


def test_a_blank_checkbox_is_unticked_but_an_absent_one_is_unknown():
    box = "History (choice=Stroke)"
    records = [r | {box: "Stroke" * (n % 3 == 0)} for n, r in enumerate(RECORDS)]
    assert make_cohort(records)[0].values[:4, -1].tolist() == [1, 0, 0, 1]
    blank, absent = train(records).predict([records[1], RECORDS[1]])
    assert (blank.warning_codes, absent.warning_codes) == ([], ["imputed"])


def test_a_clinical_column_that_ends_in_complete_stays_a_feature():
    own = [
        {"resection_complete": n % 2, "visit_complete": 2, "visit_timestamp": n} for n in range(100)
    ]
    cohort, _ = make_cohort([r | more for r, more in zip(RECORDS, own, strict=True)])
    assert [column.name for column in cohort.columns][4:] == ["resection_complete"]


def test_the_dictionary_gives_labels_ranges_and_the_event(tmp_path):
    coded = {"female": 1, "male": 2, "converter": 1, "stable": 2}
    records = [
        r | {"sex": coded[r["sex"]], "outcome": coded[r["outcome"]], "zip": 1000 + n % 7}
        for n, r in enumerate(RECORDS)
    ]
    records[0]["sex"] = 9
    write_csv(tmp_path / "data.csv", records)
    (tmp_path / "fields.csv").write_text(DICTIONARY)
    study = tmp_path / "study.toml"
    study.write_text(
        'data = "data.csv"\ndictionary = "fields.csv"\ntarget = "outcome"\nid = "id"\nmissing = [9]'
    )
    cohort = read_cohort(open_study(study, {}))
    _, mmse, _, sex = cohort.columns
    assert (mmse.min, mmse.max, mmse.description) == (0, 30, "Mini-Mental")
    assert (sex.categories, cohort.classes) == (("female", "male"), ("2", "1"))
    assert np.isnan(cohort.values[0, 3])

    saved = train(study).save(tmp_path / "model")
    (tmp_path / "fields.csv").unlink()
    by_code, by_label = reticent.load(saved).predict([records[1], RECORDS[1]])
    assert by_code.risk == by_label.risk


def test_a_model_of_an_export_and_its_dictionary_is_refreshed_from_a_later_export(tmp_path):
    def saved(records):
        coded = {"female": 1, "male": 2, "converter": 1, "stable": 2}
        own = [r | {"sex": coded[r["sex"]], "outcome": coded[r["outcome"]]} for r in records]
        return write_csv(tmp_path / "export.csv", export(records=own))

    (tmp_path / "fields.csv").write_text(DICTIONARY)
    settings = EVENTS | {"repeats": "first", "dictionary": tmp_path / "fields.csv"}
    first = reticent.load(train(saved(RECORDS), **settings).save(tmp_path / "model"))
    saved(make_records(300))
    flags = "--records", tmp_path / "records.db"
    Store(flags[1]).close()
    assert run("refresh", tmp_path / "model", *flags).stdout.startswith("published: Fitted on 200")
    metadata = load_model(tmp_path / "model").model.metadata
    assert metadata.columns == first._trained.metadata.columns
    assert (metadata.classes, metadata.rows) == (("2", "1"), {"2": 120, "1": 80})


@pytest.mark.parametrize(("name", "cells"), [("falls", "1234"), ("Falls this year", "0123")])
def test_choices_whose_labels_are_other_codes_stay_apart(name, cells, tmp_path):
    falls = 'falls,visit,radio,Falls this year,"1, 0 | 2, 1 | 3, 2 | 4, 3",,,,\n'
    (tmp_path / "fields.csv").write_text(DICTIONARY + falls)
    records = [r | {name: cells[n % 4]} for n, r in enumerate(RECORDS)]
    cohort, _ = make_cohort(records, dictionary=tmp_path / "fields.csv")
    assert cohort.values[:4, -1].tolist() == [0, 1, 2, 3]
