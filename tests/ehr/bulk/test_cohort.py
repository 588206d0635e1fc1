"""``reticent charts cohort``: its rows against served charts, its study, and its files."""

import gzip
import tomllib
from codecs import BOM_UTF8
from collections import defaultdict
from dataclasses import replace
from datetime import date, datetime, timedelta

import numpy as np
import orjson
import pytest

import reticent
from reticent.arrays import is_unavailable
from reticent.cohort.assembly import read_cohort, study_table
from reticent.cohort.columns.cells import training_values
from reticent.cohort.external import label_external, site_study
from reticent.cohort.history_file import read_history
from reticent.ehr.fhir.assessment import read_chart
from reticent.ehr.fhir.mapped import Mapped
from reticent.ehr.fhir.resources.bundles import unpack
from reticent.ehr.fhir.resources.identity import Identity
from reticent.monitoring.window import table_rows
from reticent.persistence.storage import load_model
from reticent.schemas.history import HistoryUse
from reticent.study.files import open_study
from reticent.tables.dates import as_years
from tests.ehr.test_endings import visit
from tests.simulations.cohorts import DATA
from tests.simulations.exports import LAST_DAY, MEDICATION, MMSE, STUDY, simulate
from tests.support import QUICK_RULE, codes, make_cohort, needs_data, parse_csv, run

CLINICAL_STATUS = "http://terminology.hl7.org/CodeSystem/condition-clinical"
SMALL = """\
[features]
sex = {}
mmse = {}

[fhir]
outcome = "dementia"
max_age = "1y"
identifier = "urn:mrn"

[fhir.features]
sex = { patient = "gender" }
mmse = { codes = "loinc|72106-8", units = "{score}" }

[fhir.eligibility]
min_age = 60

[fhir.events]
event = ["snomed|26929004"]
competing = ["death"]
"""
SYNTHEA = """\
[fhir]
outcome = "dementia"
max_age = "1y"

[fhir.features]
age = { patient = "age" }
weight = { codes = "loinc|29463-7", units = "kg" }

[fhir.events]
event = ["snomed|26929004", "snomed|230265002"]
competing = ["death"]
"""


def write_export(folder, resources):
    folder.mkdir(exist_ok=True)
    (folder / "all.ndjson").write_bytes(b"".join(orjson.dumps(r) + b"\n" for r in resources))
    return folder


def untidy(person, as_of):
    """The chart with results that come late, go stale, repeat, or cannot be read."""
    chart = []
    for resource in person.resources(as_of, unmapped=0):
        if resource["resourceType"] != "Observation":
            chart.append(resource)
            continue
        day = date.fromisoformat(resource["effectiveDateTime"])
        luck, is_mmse = day.toordinal() % 23, resource["code"]["coding"][0]["code"] == MMSE
        amount = resource["valueQuantity"]
        if not is_mmse and (int(person.id[1:]) % 5 == 0 and day.year % 4):
            continue
        delay = {0: 500, 1: 40, 2: 40, 3: 2}.get(luck if is_mmse else (luck + 2) % 9)
        if delay:
            if (issued := day + timedelta(days=delay)) > as_of:
                continue
            resource |= {"issued": f"{issued}T09:00:00Z"}
        elif luck == 5 and is_mmse:
            again = {"id": f"{resource['id']}b", "effectiveDateTime": f"{day}T15:00:00Z"}
            chart.append(resource | again | {"valueQuantity": amount | {"value": 20}})
            resource |= {"effectiveDateTime": f"{day}T08:00:00Z"}
        elif luck == 6 and not is_mmse and day.year % 2:
            resource |= {"valueQuantity": amount | {"code": "furlong", "unit": "furlong"}}
        chart.append(resource)
    return chart


def make(folder, study, resources, **settings):
    (folder / "study.toml").write_text(study)
    export = write_export(folder / "export", resources)
    out = folder / "cohort.csv"
    return reticent.cohort_from_charts(folder / "study.toml", export, out=out, jobs=1, **settings)


@pytest.fixture(scope="module")
def people():
    return simulate(110, seed=1).people


@pytest.fixture(scope="module")
def made(tmp_path_factory, people):
    resources = [MEDICATION, *(each for person in people for each in untidy(person, LAST_DAY))]
    return make(tmp_path_factory.mktemp("cohort"), STUDY, resources)


@pytest.fixture(scope="module")
def saved(made):
    reticent.train(made.study, jobs=1, rule=QUICK_RULE).save(made.table.parent / "model")
    return load_model(made.table.parent / "model")


def reading_every_result(saved):
    """The model, had it found a use for all of every Observation's history."""
    use = HistoryUse(("mmse", "creatinine"), look_back=100.0)
    metadata = saved.model.metadata.model_copy(update={"history": use})
    return Mapped(
        replace(saved, model=replace(saved.model, metadata=metadata)), metadata.study.fhir
    )


def test_every_row_has_the_values_and_the_history_of_the_served_chart(made, saved, people):
    """The cohort is from the last export. The service gets the chart as it was on the row's day."""
    study, inputs = open_study(made.study, {}), saved.model.inputs
    model = reading_every_result(saved)
    table = study_table(study)
    values = training_values(table, inputs.columns, None)
    values, histories = read_history(table, study, inputs.columns, values)
    by_number = {person.number: person for person in people}
    for row, (name, day) in enumerate(zip(table.texts("id"), table.texts("date"), strict=True)):
        evening = datetime.fromisoformat(f"{day}T23:59:59Z")
        sent = (*untidy(by_number[name], evening.date()), MEDICATION)
        chart = unpack({"resourceType": "Bundle", "entry": [{"resource": each} for each in sent]})
        chart.searched |= {"Condition", "MedicationRequest", "Observation"}
        served = read_chart(model, chart, Identity(chart), evening)
        assert served.objections == []
        given = inputs.read_one(served.features, {"unavailable": served.unavailable})
        assert values[row].tobytes() == given[0].tobytes()
        history, earlier = served.history.beside(given, inputs), histories.of_row(row)
        assert (history is None) == (earlier is None)
        if history is not None:
            assert histories.now[row] == as_years(served.history.time.date())
            np.testing.assert_array_equal(histories.current[row], history.current[0])
            np.testing.assert_array_equal(earlier.years_before, history.of_row(0).years_before)
            np.testing.assert_array_equal(earlier.values, history.of_row(0).values)
    days = np.array([as_years(date.fromisoformat(day)) for day in table.texts("date")])
    cases = {
        "unknown": ~histories.known,
        "issued late": histories.now < days,
        "carried": np.isnan(histories.current) & ~np.isnan(values),
        "stale": is_unavailable(values),
        "not done": np.isnan(values) & ~is_unavailable(values),
        "several runs": len(set(histories.starts.tolist())) > made.patients + 1,
    }
    assert [name for name, found in cases.items() if not np.any(found)] == []


def test_training_validating_and_refreshing_all_read_the_history(made, saved):
    study, metadata = open_study(made.study, {}), saved.model.metadata
    trained = read_cohort(study)
    assert not trained.histories.known.all()
    assert is_unavailable(trained.values).any()
    site = site_study(metadata.study, made.table, {})
    validated = label_external(made.table, site, metadata.columns, metadata.classes).cohort
    assert validated.values.tobytes() == trained.values.tobytes()
    assert validated.histories.current.tobytes() == trained.histories.current.tobytes()
    refreshed = table_rows(saved, metadata.study, made.table, lambda notice: None)
    np.testing.assert_array_equal(np.sort(refreshed.histories.now), np.sort(trained.histories.now))
    assert str(made.table.parent) not in metadata.study.model_dump_json()


def test_a_table_without_its_history_validates_with_a_warning_and_does_not_train(
    made, saved, tmp_path
):
    table, metadata = tmp_path / "site.csv", saved.model.metadata
    table.write_text(made.table.read_text())
    site = site_study(metadata.study, table, {})
    found = label_external(table, site, metadata.columns, metadata.classes).cohort
    assert "no_history_file" in codes(found.notices)
    with pytest.raises(reticent.StudyError, match=r"history file is not at .*cohort\.history\.csv"):
        reticent.train(made.study, data=table)
    history = tmp_path / "site.history.csv"
    history.write_text("".join(made.history.read_text().splitlines(keepends=True)[:200]))
    with pytest.raises(
        reticent.DataError, match=r"site\.history\.csv has no visit of this patient"
    ):
        reticent.train(made.study, data=table)


def years_later(resource):
    """With the statuses that a chart gains as illnesses pass and records are tidied."""
    resolved = {"coding": [{"system": CLINICAL_STATUS, "code": "resolved"}]}
    changes = {
        "Patient": {"active": False},
        "Condition": {"clinicalStatus": resolved, "abatementDateTime": str(LAST_DAY)},
        "MedicationRequest": {"status": "stopped"},
    }
    touched = {"meta": {"versionId": "2", "lastUpdated": f"{LAST_DAY}T12:00:00Z"}}
    return resource | touched | changes.get(resource["resourceType"], {})


def test_later_resources_and_statuses_leave_the_earlier_rows_as_they_were(people, tmp_path):
    then, some = date(2017, 6, 30), people[:40]

    def cohort(resources):
        made = make(tmp_path, STUDY, [MEDICATION, *resources])
        return parse_csv(made.table.read_text()), parse_csv(made.history.read_text())

    def features(rows):
        kept = (row for row in rows if row["date"] <= str(then))
        return [row | {"status": "", "status_date": ""} for row in kept]

    rows, lines = cohort(each for person in some for each in untidy(person, then))
    new_rows, new_lines = cohort(years_later(r) for p in some for r in untidy(p, LAST_DAY))
    assert len(new_rows) > len(rows) > 50
    assert len({(row["diabetes"], row["metformin"]) for row in rows}) == 3
    assert features(new_rows) == features(rows)
    assert [row for row in new_rows if row["date"] <= str(then)] != rows
    names = {row["id"] for row in rows}
    assert [n for n in new_lines if n["id"] in names and n["known"] <= str(then)] == lines


def patient(name, number=None, born="1940-01-01", **more):
    identifier = [{"system": "urn:mrn", "value": number or name}]
    about = {"gender": "female", "birthDate": born, "identifier": identifier}
    return {"resourceType": "Patient", "id": name, **about, **more}


def entry(kind, name, system, code, **more):
    concept = {"coding": [{"system": system, "code": code}]}
    return {
        "resourceType": kind,
        "subject": {"reference": f"Patient/{name}"},
        "code": concept,
    } | more


def mmse(name, day, value=25, **more):
    amount = {"value": value, "system": "http://unitsofmeasure.org", "code": "{score}"}
    about = {"id": f"{name}-{day}", "status": "final", "effectiveDateTime": day} | more
    return entry("Observation", name, "http://loinc.org", MMSE, valueQuantity=amount, **about)


def dementia(name, **more):
    return entry("Condition", name, "http://snomed.info/sct", "26929004", id=f"d-{name}", **more)


CLINIC = [
    patient("ann", born="1955-06-01"),
    mmse("ann", "2015-03-01", 29),
    mmse("ann", "2016-03-01", 27, issued="2016-03-04T10:00:00Z"),
    mmse("ann", "2019-03-01", 20),
    dementia("ann", recordedDate="2019-03-01"),
    patient("bea", deceasedDateTime="2018-01-01"),
    mmse("bea", "2016-01-01"),
    visit("2017-06-01", whose="bea"),
    patient("cat"),
    patient("dot", born="2000-01-01"),
    mmse("dot", "2016-01-01"),
]


def test_the_command_writes_each_eligible_day_and_counts_the_others(tmp_path):
    (tmp_path / "study.toml").write_text(SMALL)
    export, out = write_export(tmp_path / "export", CLINIC), tmp_path / "new" / "cohort.csv"
    result = run("charts", "cohort", tmp_path / "study.toml", export, "--out", out, "--jobs", 1)
    header, *rows = out.read_text().splitlines()
    assert header == "id,date,sex,mmse,status,status_date"
    assert sorted(rows) == [
        "ann,2016-03-04,female,27,event,2019-03-01",
        "bea,2016-01-01,female,25,competing,2018-01-01",
    ]
    history = (out.parent / "cohort.history.csv").read_text().splitlines()
    assert [line for line in history if line.startswith("ann")] == [
        "ann,2015-03-01,result,mmse,2015-03-01,29",
        "ann,2016-03-04,result,mmse,2016-03-01,27",
        "ann,2016-03-04,visit,,2016-03-01,",
    ]
    assert [" ".join(line.split()) for line in result.stdout.splitlines()[1:6]] == [
        "In the export 4 5",
        "Left out: the model is for ages from 60 1 2",
        "Left out: the chart has no mapped result with a date 1 0",
        "Left out: on or after the event 0 1",
        "In the cohort 2 2",
    ]
    assert "it was set to 2 years" in result.stderr
    assert open_study(out.with_suffix(".toml"), {}).horizons == (2,)


def test_the_months_before_an_export_do_not_inflate_the_risk(made):
    exported, records, truth = date(2018, 1, 1), [], []
    for person in simulate(6000, seed=2).people:
        days = [v.day for v in person.visits if v.day <= min(exported, person.dementia or date.max)]
        died = person.death if person.death < person.lost else None
        endings = [(person.diagnosed, "event"), (died, "competing")]
        endings = [(day, status) for day, status in endings if day and day <= exported]
        for day in days:
            end, status = [*endings, (days[-1], "last_contact")][0]
            row = {"id": person.id, "date": str(day), "age": (day - person.born).days / 365}
            records.append(row | {"status": status, "status_date": str(end)})
            truth.append(person.true_risk(3))
    written = tomllib.loads(made.study.read_text())["visits"] | {"history": None}
    assert written["lag"] == pytest.approx(1, abs=0.1)
    risk, without = (
        make_cohort(records, visits=written | {"lag": lag})[0].incidence.event
        for lag in (written["lag"], None)
    )
    assert risk == pytest.approx(np.mean(truth), abs=0.008)
    assert without > np.mean(truth) + 0.015


def test_the_files_are_private_and_the_same_on_a_second_run(tmp_path):
    (tmp_path / "cohort.csv").touch(mode=0o644)
    first = make(tmp_path, SMALL, CLINIC)
    files = {path: path.read_bytes() for path in (first.table, first.history, first.study)}
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}
    assert make(tmp_path, SMALL, CLINIC[::-1]) == first
    reticent.cohort_from_charts(first.study, tmp_path / "export", out=first.table, jobs=1)
    assert {path: path.read_bytes() for path in files} == files
    (tmp_path / "export" / "more.ndjson").write_text("{broken\n")
    with pytest.raises(reticent.DataError, match=r"more\.ndjson"):
        make(tmp_path, SMALL, CLINIC[:3])
    assert {path: path.read_bytes() for path in tmp_path.glob("*cohort*")} == files


def test_an_edited_study_is_never_replaced(tmp_path):
    study = make(tmp_path, SMALL, CLINIC).study
    study.write_text(edited := study.read_text().replace("window = 2.0", "window = 1.5"))
    again = make(tmp_path, SMALL, CLINIC)
    assert (study.read_text(), again.study.name) == (edited, "cohort.new.toml")
    assert "study_kept" in codes(again.warnings)
    again.study.write_text("# mine")
    with pytest.raises(reticent.StudyError, match="nowhere to go"):
        make(tmp_path, SMALL, CLINIC)


def test_the_study_keeps_its_training_keys_and_loses_those_of_another_table(tmp_path):
    stated = """
    data = "old.xlsx"
    target = "dx"
    positive = "ill"
    horizon = [4, 1]
    seed = 7
    prevalence = 0.1
    subgroups = ["sex", "site"]
    missing = ["-9", "site=0"]
    """
    words = 'classes = { ill = "Likely", well = "Unlikely" }\noutcome ='
    made = make(tmp_path, stated + SMALL.replace("outcome =", words), CLINIC)
    study = open_study(made.study, {})
    assert (study.horizons, study.seed, study.visits.labels) == ((4, 1), 7, ("well", "ill"))
    assert (study.subgroups, study.missing, study.data) == (("sex",), ("-9",), made.table)
    (lost,) = (each for each in made.warnings if each.code == "settings_left_out")
    assert "'prevalence', 'subgroups.site'" in lost.message
    assert make(tmp_path, stated + SMALL, CLINIC, horizon=0.5).horizons == (0.5,)


def test_patients_who_share_a_record_number_are_all_left_out(tmp_path):
    twins = [patient("x", "0012"), patient("y", "12"), *(mmse(n, "2016-01-01") for n in "xy")]
    made = make(tmp_path, SMALL, [*CLINIC, *twins])
    assert {row["id"] for row in parse_csv(made.history.read_text())} == {"ann", "bea"}
    assert reticent.LeftOut("the record number is another patient's too", 2, 2) in made.left_out
    assert "shared_numbers" in codes(made.warnings)


def test_results_of_patients_who_are_not_in_the_export_are_counted(tmp_path):
    made = make(tmp_path, SMALL, [*CLINIC, mmse("absent", "2016-01-01"), dementia("absent")])
    (warning,) = (each for each in made.warnings if each.code == "resources_without_patient")
    assert "no Patient of the export: 2." in warning.message


def test_an_event_without_a_date_is_not_taken_for_being_well(tmp_path):
    made = make(tmp_path, SMALL, [*CLINIC, patient("x"), mmse("x", "2016-01-01"), dementia("x")])
    assert made.patients == 2
    assert "endings_unknown" in codes(made.warnings)


def test_lost_outcomes_are_warned_of_although_they_also_put_eligibility_in_doubt(tmp_path):
    study = SMALL.replace("min_age = 60", 'exclude.dementia = ["snomed|26929004"]')
    resources = [*CLINIC, patient("x"), dementia("x"), patient("y", deceasedBoolean=True)]
    made = make(tmp_path, study, [*resources, *(mmse(name, "2016-01-01") for name in "xy")])
    (warning,) = (each for each in made.warnings if each.code == "endings_unknown")
    assert "follow-up: 2, beside 1 with the event" in warning.message


ASSERTED = "http://hl7.org/fhir/StructureDefinition/condition-assertedDate"
STAY = {"encounter": {"reference": "Encounter/stay"}}


@pytest.mark.parametrize(
    "dated",
    [
        STAY,
        STAY | {"onsetDateTime": "2010-01-01"},
        {"extension": [{"url": ASSERTED, "valueDateTime": "2018-05-09"}], "onsetDateTime": "2010"},
    ],
)
def test_a_diagnosis_without_a_recorded_date_is_seen_from_when_it_was_made(tmp_path, dated):
    study = SMALL.replace("min_age = 60", 'exclude.dementia = ["snomed|26929004"]')
    twin = visit("2018-05-01", end="2018-05-09", whose="x")
    chart = [patient("x"), mmse("x", "2016-01-01"), twin, twin | {"id": "stay"}]
    chart.append(visit("2019-01-01", whose="x"))
    (row,) = parse_csv(make(tmp_path, study, [*chart, dementia("x", **dated)]).table.read_text())
    assert (row["date"], row["status"], row["status_date"]) == ("2016-01-01", "event", "2018-05-09")


@pytest.mark.parametrize(
    ("later", "rows"),
    [
        ({"status": "corrected"}, [("x", "2016-01-01", "25"), ("x", "2016-09-01", "20")]),
        (
            {"status": "corrected", "subject": {"reference": "Patient/y"}},
            [("y", "2016-09-01", "20")],
        ),
        ({"status": "cancelled"}, []),
    ],
)
def test_a_result_stands_until_the_correction_that_was_exported_beside_it(tmp_path, later, rows):
    def version(value, day):
        time = f"{day}T12:00:00Z"
        return mmse("x", "2016-01-01", value, issued=time, meta={"lastUpdated": time})

    resources = [version(25, "2016-01-01"), version(20, "2016-09-01") | later]
    resources += [patient("x"), patient("y"), dementia("x", recordedDate="2019-01-01")]
    table = parse_csv(make(tmp_path, SMALL, resources).table.read_text())
    assert [(row["id"], row["date"], row["mmse"]) for row in table] == rows


def test_no_cell_is_a_formula_and_training_still_reads_it(tmp_path):
    study = SMALL.replace('"gender" }', '"gender", values = { female = "+ve", male = "-ve" } }')
    made = make(tmp_path, study, [*CLINIC, patient("x", "=1+1"), mmse("x", "2016-01-01")])
    assert "'=1+1,2016-01-01,'+ve,25" in made.table.read_text()
    sex = tomllib.loads(made.study.read_text())["features"]["sex"]
    assert sex["recode"] == {"'+ve": "+ve", "'-ve": "-ve"}


def test_gaps_are_counted_with_advice_and_an_empty_feature_is_left_out(tmp_path):
    origins = 'statin = { medications = "rxnorm|1" }\nhb = { codes = "loinc|718-7", units = "g/L" }'
    study = SMALL.replace("mmse = {}", "mmse = {}\nstatin = {}\nhb = {}")
    study = study.replace("[fhir.features]", f"[fhir.features]\n{origins}")
    order = entry("MedicationRequest", "bea", "http://www.nlm.nih.gov/research/umls/rxnorm", "1")
    order |= {"medicationCodeableConcept": order.pop("code"), "authoredOn": "2015-01-01"}
    resources = [*CLINIC, order | {"id": "m", "status": "stopped", "intent": "order"}]
    made = make(tmp_path, study, resources)
    assert made.gaps == {"sex": 0, "mmse": 0, "statin": 0.5, "hb": 1}
    about = {each.code: each.column for each in made.warnings}
    assert (about["undatable_entries"], about["never_found"]) == ("statin", "hb")
    assert list(open_study(made.study, {}).fhir.features) == ["statin", "sex", "mmse"]
    advised = make(tmp_path, study.replace('|1" }', '|1", max_age = "6mo" }'), resources)
    assert advised.gaps["statin"] == 0


def test_an_export_without_observations_is_an_empty_cohort(tmp_path):
    made = make(tmp_path, SMALL, [patient("ann"), dementia("ann", recordedDate="2019-03-01")])
    assert made.table.read_text() == "id,date,sex,mmse,status,status_date\n"
    assert made.left_out == (reticent.LeftOut("the chart has no mapped result with a date", 1, 0),)
    assert codes(made.warnings) == ["kind_not_exported", "empty_cohort"]


def as_saved_on_windows(lines):
    return BOM_UTF8 + b"\r\n\r\n".join(lines)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("ALL.NDJSON", as_saved_on_windows),
        ("1.all.Ndjson.GZ", lambda lines: gzip.compress(as_saved_on_windows(lines))),
        ("twice.jsonl", lambda lines: b"\n".join(lines * 2)),
    ],
)
def test_an_export_as_a_site_saves_it_gives_the_same_cohort(tmp_path, name, save):
    clean = make(tmp_path, SMALL, CLINIC)
    (export := tmp_path / "their export").mkdir()
    (export / name).write_bytes(save([orjson.dumps(each) for each in CLINIC]))
    (study := tmp_path / "THEIRS.TOML").write_bytes(
        as_saved_on_windows(SMALL.encode().splitlines())
    )
    theirs = reticent.cohort_from_charts(study, export, out=tmp_path / "THEIRS.CSV", jobs=1)
    assert theirs.table.read_bytes() == clean.table.read_bytes()
    assert theirs.history.read_bytes() == clean.history.read_bytes()


@needs_data
def test_a_real_export_without_observations_is_read_and_counted(tmp_path):
    (study := tmp_path / "study.toml").write_text(STUDY)
    made = reticent.cohort_from_charts(study, DATA / "bulk", out=tmp_path / "cohort.csv", jobs=1)
    patients = gzip.decompress((DATA / "bulk/Patient.000.ndjson.gz").read_bytes()).splitlines()
    why = "the chart has no mapped result with a date"
    assert made.left_out == (reticent.LeftOut(why, len(patients), 0),)
    assert codes(made.warnings) == ["kind_not_exported", "empty_cohort"]


@needs_data
def test_synthea_charts_give_a_row_for_each_weighing_before_the_diagnosis(tmp_path):
    resources, expected = [], set()
    for path in sorted((DATA / "fhir").glob("*.json")):
        chart = [entry["resource"] for entry in orjson.loads(path.read_bytes())["entry"]]
        resources += chart
        coded = defaultdict(list)
        for resource in chart:
            coded[resource.get("code", {}).get("coding", [{}])[0].get("code")].append(resource)
        (diagnosis,) = coded["26929004"] + coded["230265002"]
        diagnosed = diagnosis["recordedDate"][:10]
        expected |= {
            (chart[0]["id"], day, each["valueQuantity"]["value"], "event", diagnosed)
            for each in coded["29463-7"]
            if (day := each["issued"][:10]) < diagnosed
        }
    made = make(tmp_path, SYNTHEA, resources)
    rows = parse_csv(made.table.read_text())
    assert len(rows) == len(expected) > 0
    found = {(r["id"], r["date"], float(r["weight"]), r["status"], r["status_date"]) for r in rows}
    assert found == expected


def test_without_events_the_table_has_no_outcomes(tmp_path):
    made = make(tmp_path, SMALL.partition("[fhir.events]")[0], CLINIC)
    assert (made.study, made.rows, codes(made.warnings)) == (None, 3, ["no_events_mapped"])
    assert {row["status"] for row in parse_csv(made.table.read_text())} == {""}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sex", "Status", "Rename the feature 'Status' in study.toml, since the cohort has"),
        ("sex =", '"@sex" =', "a spreadsheet would take its name for a formula"),
        ("outcome =", "diagnosis = true\noutcome =", "not for diagnosis = true"),
        ("sex = {}", "age = {}", "map 'age' too"),
        ("[features]", "horizn = 3\n[features]", "horizn: no such setting"),
        ("outcome =", 'classes = { a = "A", b = "B" }\noutcome =', "which of them has the event"),
        ("[features]", 'data = "cohort.csv"\n[features]', "is the table of study.toml itself"),
    ],
)
def test_a_study_that_cannot_work_is_refused_before_the_export_is_read(tmp_path, old, new, message):
    (tmp_path / "study.toml").write_text(SMALL.replace(old, new))
    (out := tmp_path / "cohort.csv").write_text("mine")
    with pytest.raises(reticent.StudyError, match=message):
        reticent.cohort_from_charts(tmp_path / "study.toml", tmp_path / "nowhere", out=out)
    assert out.read_text() == "mine"


@pytest.mark.parametrize(
    ("complete", "gone"),
    [("false", ("last_contact", "2016-01-01")), ("true", ("event", "2019-06-01"))],
)
def test_the_death_of_one_who_had_stopped_coming_counts_only_if_all_do(tmp_path, complete, gone):
    study = SMALL.partition("event = ")[0] + f'event = ["death"]\ndeaths_complete = {complete}\n'
    resources = [patient("alive"), mmse("alive", "2020-01-01")]
    for name, died in {"gone": "2019-06-01", "in-care": "2016-06-01"}.items():
        resources += [patient(name, deceasedDateTime=died)]
        resources += [mmse(name, day) for day in ("2015-01-01", "2016-01-01")]
    made = make(tmp_path, study, resources)
    rows = parse_csv(made.table.read_text())
    ended = {row["id"]: (row["status"], row["status_date"]) for row in rows}
    assert (ended["gone"], ended["in-care"]) == (gone, ("event", "2016-06-01"))
    assert ("deaths_censored" in codes(made.warnings)) == (complete == "false")
