import inspect
import pickle
import subprocess
import sys

import pandas as pd
import pytest

import reticent
from reticent.persistence.versions import remembered_table
from tests.support import ROOT, make_records, parse_csv, run, train, with_defaults, write_csv


def test_the_public_surface_is_the_declared_and_documented_one():
    assert reticent.__all__ == [
        "Access", "ChartCohort", "Client", "Cutoffs", "CutoffsOfGroup", "DataError", "Declined",
        "Effect", "Equation", "Explanation", "Figures", "GroupFigures", "Guarantee", "HorizonRisk",
        "ImportedOutcomes", "Inspection", "LeftOut", "Model", "ModelDetail", "ModelError",
        "ModelSummary", "Monitoring", "NextTest", "Notice", "OutcomePreview", "OutcomeReceipt",
        "PairDetail", "PatientError", "PatientReceipt", "PredictResponse", "Prediction",
        "Prevalence", "RaisedAlarm", "Recalibrated", "Record", "RecordedPrediction", "Report",
        "ReticentClassifier", "ReticentError", "Risk", "Scoring", "ServiceError", "Sets",
        "ShadowComparison", "Source", "StudyError", "TableResponse", "WithdrawalReceipt", "Wording",
        "Zones", "cohort_from_charts", "evaluate", "inspect", "load", "score_charts", "train",
        "validate",
    ]  # fmt: skip
    members = [name for name, _ in inspect.getmembers(reticent.Model) if name[0] != "_"]
    assert members == [
        "at", "classes", "decide", "effects", "equation", "features", "group_cutoffs", "groups",
        "guarantee", "horizons", "pairs", "plot_effects", "predict", "prevalence", "recalibrate",
        "recalibration", "rule", "save", "sets", "simulated", "threshold", "thresholds",
        "validation", "warnings", "zones",
    ]  # fmt: skip
    calls = [name for name, _ in inspect.getmembers(reticent.Client) if name[0] != "_"]
    assert calls == [
        "accesses", "acknowledge", "alarms", "close", "declined", "effects", "equation",
        "import_outcomes", "model", "models", "monitoring", "outcome_sheet", "predict",
        "predict_table", "preview_outcomes", "record", "records", "reinstate", "report_outcomes",
        "report_patients", "shadow", "withdraw",
    ]  # fmt: skip
    parts = [name for name in vars(reticent.Report) if name[0] != "_"]
    assert parts == [
        "verdict", "warnings", "tables", "risks", "classes", "confusion", "sets", "rules",
        "baseline", "subgroups", "visits", "by_site", "by_time", "html", "appendix", "save",
    ]  # fmt: skip
    members += calls + parts
    page = (ROOT / "docs/reference/python.md").read_text()
    assert [name for name in [*reticent.__all__, *members] if f"`{name}" not in page] == []
    assert all(inspect.getdoc(getattr(reticent, name)) for name in reticent.__all__)


def test_records_a_frame_and_a_file_give_one_model(tmp_path):
    records = make_records()
    frame, settings = pd.DataFrame(records), with_defaults({"jobs": 1})
    expected = train(records).predict(records)
    assert [prediction.id for prediction in expected[:2]] == ["000", "001"]
    assert reticent.train(frame, **settings).predict(frame.convert_dtypes()) == expected
    assert (
        reticent.train(write_csv(tmp_path / "a.csv", records), **settings).predict(frame)
        == expected
    )


def test_no_patients_give_no_predictions(clinic):
    assert clinic.predict([]) == []


def test_errors_name_the_patient_and_field_and_cross_processes(clinic):
    with pytest.raises(reticent.PatientError) as caught:
        clinic.predict([{"age": 70}, {"age": "old", "bmi": 3}])
    assert str(pickle.loads(pickle.dumps(caught.value))) == (
        "Patient 1, field 'age': expected a number.\n"
        "Patient 1, field 'bmi': the model has no such feature."
    )


@pytest.mark.parametrize(
    ("patients", "options", "message"),
    [
        ([70], {}, "one mapping of name to value per patient"),
        ([{}], {"ids": "ab"}, "There are 2 ids for 1 patients"),
        ([{}], {"threshold": 90}, "The threshold must be from 0 to 1, not 90"),
        ([{}], {"threshold": float("nan")}, "The threshold must be from 0 to 1"),
    ],
)
def test_misuse_is_explained(clinic, patients, options, message):
    with pytest.raises(reticent.ReticentError, match=message):
        clinic.predict(patients, **options)


def test_the_library_reads_its_training_rows_as_the_command_line_does(tmp_path):
    records = [{"ID": r.pop("id"), **r, "tau": r["tau"] or "?"} for r in make_records()]
    table = write_csv(tmp_path / "a.csv", records)
    model = train(table, id="id")
    model.save(tmp_path / "m")
    printed = parse_csv(run("predict", tmp_path / "m", table).stdout)
    assert printed[3]["id"] == "003"
    for patients in (table, records, pd.read_csv(table, dtype=str)):
        made = model.predict(patients)
        assert [(p.id, p.predicted_class) for p in made] == [
            (row["id"], row["predicted_class"]) for row in printed
        ]
        assert made[3].warning_codes[0] == "imputed"


def test_a_model_saved_from_python_remembers_its_table(tmp_path):
    table = write_csv(tmp_path / "a.csv", make_records())
    train(table).save(tmp_path / "m")
    reticent.load(tmp_path / "m").save(tmp_path / "copy")
    for name in ("m", "copy"):
        assert "Error" not in run("refresh", tmp_path / name).stderr


def test_the_client_needs_neither_a_database_nor_a_learning_library():
    code = "import sys; from reticent import Client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "reticent.client" in loaded
    assert not {"sqlalchemy", "sklearn", "fastapi", "scipy"} & set(loaded)


def test_a_model_never_inherits_another_cohorts_table(tmp_path):
    first = train(write_csv(tmp_path / "a.csv", make_records())).save(tmp_path / "m")
    train(write_csv(tmp_path / "b.csv", make_records(seed=1))).save(tmp_path / "m")
    reticent.load(first).save(tmp_path / "copy")
    train(make_records(seed=2)).save(tmp_path / "m")
    assert [remembered_table(tmp_path / name) for name in ("m", "copy")] == [None, None]


def test_ids_come_back_as_they_were_given(clinic):
    made = clinic.predict([{"id": " a "}, {"ID": 7.0}, {}])
    assert [prediction.id for prediction in made] == [" a ", "7", "3"]


def test_an_ambiguous_number_needs_its_mark_and_a_huge_one_is_refused(clinic):
    patient = {"age": 70, "mmse": 22}
    stated = clinic.predict([patient | {"tau": "3,450"}], decimal=",")
    assert stated == clinic.predict([patient | {"tau": 3.45}])
    for tau, message in (("3,450", "the decimal option"), (10**5000, "expected a number")):
        with pytest.raises(reticent.PatientError, match=message):
            clinic.predict([patient | {"tau": tau}])


def test_a_files_unknown_column_is_pointed_out(clinic, tmp_path):
    table = write_csv(tmp_path / "a.csv", [r | {"bmi": 20} for r in make_records(5)])
    with pytest.warns(UserWarning, match="ignores them: 'bmi'"):
        assert len(clinic.predict(table)) == 5
