import gzip
import io
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from reticent.tables import blocks_from_bytes
from reticent.tables.grid import joined
from reticent.tables.limits import TooManyRowsError
from tests.cohort.test_redcap import EVENTS, export
from tests.support import as_csv, newcomers, parse_csv, run, serving, train
from tests.tables.test_clinic_files import WRITERS

PATIENTS = newcomers(30, seed=71)
HEADER = "id,age,mmse,tau,sex\n"
MOST_BYTES, MOST_PATIENTS = 100_000, 30


def upload(server, body, headers=None, **options):
    return server.client.post(
        "/predict/table", content=body, params={"model": "clinic"} | options, headers=headers
    )


def answers(response):
    assert response.status_code == 200, response.text
    return [line.rpartition(",")[0] for line in response.text.splitlines()]


def recorded(server, response):
    rows = parse_csv(response.text)
    return [server.client.get(f"/predictions/{row['prediction_id']}").json() for row in rows]


def as_xlsx(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for number, records in enumerate(sheets):
        sheet = book.create_sheet(f"site {number}")
        for row in (records[0], *(record.values() for record in records)):
            sheet.append(list(row))
    book.save(file)
    return file.getvalue()


def as_parquet(records):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), file, compression="gzip")
    return file.getvalue()


FORMATS = {
    "a.csv": lambda records: as_csv(records).encode(),
    "A.TSV.GZ": lambda records: gzip.compress(as_csv(records, "\t").encode("utf-16")),
    ".xlsx": as_xlsx,
    "../../no/such.parquet": as_parquet,
}


@pytest.fixture(scope="module")
def strict(tmp_path_factory, clinic):
    """A server with low limits."""
    folder = tmp_path_factory.mktemp("strict")
    clinic.save(folder / "models" / "clinic")
    slow = train(newcomers(80, seed=1), rule="nb:cp_fp", framework="transductive")
    slow.save(folder / "models" / "slow")
    train(export(), **EVENTS, repeats="first").save(folder / "models" / "redcap")
    limits = {"BODY_BYTES": MOST_BYTES, "PATIENTS": MOST_PATIENTS, "TRANSDUCTIVE_PATIENTS": 2}
    environment = {f"RETICENT_MAX_{name}": str(most) for name, most in limits.items()}
    with serving(folder, "serve", "--models", "models", environment=environment) as running:
        yield running


@pytest.mark.parametrize("model", ["clinic", "paper"])
def test_the_reply_is_the_commands_csv_and_a_prediction_id(server, models, tmp_path, model):
    path = tmp_path / "patients.csv"
    odd = [PATIENTS[0] | {"id": name} for name in ("=1+1", "", "NA", "Zoë")]
    path.write_text(as_csv(PATIENTS + odd), encoding="utf-8")
    response = upload(server, path.read_bytes(), model=model, threshold=0.8)
    expected = run("predict", models / model, path, "--threshold", 0.8).stdout
    assert answers(response) == expected.splitlines()
    assert response.headers["content-type"] == "text/csv; charset=utf-8"
    assert response.text.partition("\n")[0].endswith(",warnings,prediction_id")


@pytest.mark.parametrize("name", list(FORMATS)[1:])
def test_the_name_gives_the_format_and_nothing_else(strict, name):
    response = upload(strict, FORMATS[name](PATIENTS), filename=name)
    assert answers(response) == answers(upload(strict, as_csv(PATIENTS)))


@pytest.mark.parametrize(
    ("column", "options", "shown", "stored"),
    [
        ("id", {}, ["007", "NA"], ["007", None]),
        ("MRN", {"id": "mrn"}, ["007", "NA"], ["007", None]),
        ("MRN", {}, ["007", "NA"], ["007", None]),
        ("MRN", {"no_id": True}, ["1", "2"], [None, None]),
    ],
)
def test_rows_are_recorded_under_real_ids_only(strict, column, options, shown, stored):
    table = f"{column},age,mmse,tau,sex\n007,80,18,4,male\nNA,60,29,,female\n"
    response = upload(strict, table, **options)
    assert [row["id"] for row in parse_csv(response.text)] == shown
    records = recorded(strict, response)
    assert [record["patient"] for record in records] == stored
    assert [record["features"]["tau"] for record in records] == [4, None]
    assert "no_id" in response.headers["reticent-warnings"]


def test_json_adds_a_summary_and_the_warnings_in_words(strict):
    table = "id,age,mmse,tau,sex,ward\na,80,18,4.5,male,B\nb,,29,2,female,B\n"
    reply = upload(strict, table, {"Accept": "application/json"}).json()
    assert (reply["patients"], reply["warned"]) == (2, 1)
    assert reply["answered"] == {"stable": 0, "converter": 1}
    assert reply["unanswered"]["missing_data"] == 1
    assert [warning["message"] for warning in reply["warnings"]] == [
        "The model does not know these columns and ignores them: 'ward'."
    ]
    assert [row["reason"] for row in parse_csv(reply["csv"])] == ["", "missing_data"]


def test_a_bad_cell_is_placed_and_no_row_is_recorded(strict):
    response = upload(strict, HEADER + "good,70,20,3,male\nb,70,77,3,male\nc,70,20,Quux,male\n")
    assert response.status_code == 422
    error = response.json()["error"]
    assert error["message"] == (
        "The table, row 3, column 'mmse': expected a number from 0 to 30. "
        "The list of problems has more."
    )
    assert [(problem["location"], problem["field"]) for problem in error["problems"]] == [
        ("row 3, column 'mmse'", "mmse"),
        ("row 4, column 'tau'", "tau"),
    ]
    assert strict.client.get("/predictions?patient=good").json()["predictions"] == []


@pytest.mark.parametrize(
    ("table", "options", "ending"),
    [
        ("Quux,male,smoker\nAnn,female,never\n", {}, "'sex'. A header row must name them."),
        ("Quux,71,sex,3\nAnn,70,none,2\n", {}, "'tau'. A header row must name them."),
        ("Quux,sex\nP-17,male\n", {}, "'tau'. A header row must name them."),
        ("age,AGE,mmse,tau,sex\n1,2,3,4,male\n", {}, "row 1: 2 columns have the same name."),
        (
            "Quux,age,mmse,tau,sex\n1,70,20,3,\n",
            {"id": "mrn"},
            "no column 'mrn'. A header row must name them.",
        ),
        (HEADER + "a,Quux,20,3,male\n", {}, "row 2, column 'age': expected a number."),
        (HEADER + "Quux" * 65 + ",70,20,3,male\n", {}, "an id of at most 256 characters."),
        (HEADER, {"filename": "Quux.Quux"}, "The table has no rows under its header in row 1."),
        ("", {"filename": "Quux.csv"}, "The table is empty."),
        (HEADER, {"filename": "Quux.csv.gz"}, "The table is not a complete gzip file."),
        (HEADER, {"filename": "Quux.parquet"}, "The table is not a readable Parquet file."),
        (HEADER, {"filename": "Quux.xlsx"}, "or in another format."),
    ],
)
def test_an_error_repeats_no_cell_and_no_file_name(strict, table, options, ending):
    response = upload(strict, table, **options)
    assert response.status_code == 422
    assert response.json()["error"]["message"].endswith(ending)
    assert "quux" not in (response.text + strict.log.read_text()).lower()


@pytest.mark.parametrize(
    ("table", "name", "option", "tau"),
    [
        ("id;age;mmse;tau;sex\na;70;20;3,125;male\n", "a.csv", {"decimal": ","}, 3.125),
        (
            as_xlsx([PATIENTS[0] | {"tau": 2}], [PATIENTS[0] | {"tau": 5}]),
            "a.xlsx",
            {"sheet": "site 1"},
            5,
        ),
    ],
    ids=["decimal", "sheet"],
)
def test_an_ambiguous_table_is_refused_until_an_option_decides(strict, table, name, option, tau):
    message = upload(strict, table, filename=name).json()["error"]["message"]
    assert f"with the {next(iter(option))} option" in message
    (record,) = recorded(strict, upload(strict, table, filename=name, **option))
    assert record["features"]["tau"] == tau


@pytest.mark.parametrize("name", FORMATS)
def test_the_limits_hold_in_every_format_once_unpacked(strict, name):
    def code(records):
        body = FORMATS[name](records)
        assert name == "a.csv" or len(body) < MOST_BYTES
        response = upload(strict, body, filename=name)
        assert response.status_code == 413
        return response.json()["error"]["code"]

    assert code([*PATIENTS, PATIENTS[0]]) == "too_many_patients"
    # Parquet stores a repeated value once. A workbook may too, so there they differ.
    notes = [f"{n * (name == '.xlsx')}" + "x" * 5000 for n in range(MOST_PATIENTS)]
    assert code([PATIENTS[0] | {"note": note} for note in notes]) == "body_too_large"


def test_far_too_many_lines_are_refused_unread_but_blank_ones_are_not(strict):
    assert upload(strict, HEADER + "1\n" * 10_000).json()["error"]["code"] == "too_many_patients"
    assert len(answers(upload(strict, HEADER + "a,70,20,3,male\n" + ",,,,\n" * 10_000))) == 2


def saved_as(ending, records, folder):
    WRITERS[ending](pd.DataFrame(records), str(folder / f"a.{ending}"))
    return (folder / f"a.{ending}").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("ending", WRITERS)
def test_another_programs_file_is_answered_unless_it_is_long_or_damaged(strict, ending, tmp_path):
    name, body = f"Quux.{ending}", saved_as(ending, PATIENTS, tmp_path)
    assert answers(upload(strict, body, filename=name)) == answers(upload(strict, as_csv(PATIENTS)))
    cut = upload(strict, body[: len(body) * 6 // 10 + 1], filename=name)
    assert cut.status_code == 422
    assert cut.json()["error"]["message"].startswith("The table is not a readable")
    long = upload(strict, saved_as(ending, [{"age": 70}] * 200, tmp_path), filename=name)
    assert long.status_code == 413
    assert long.json()["error"]["message"].startswith("The table has over 133 rows.")


def test_an_ods_file_is_held_to_the_size_limit_once_unpacked(strict, tmp_path):
    body = saved_as("ods", [r | {"note": "x" * 5000} for r in PATIENTS], tmp_path)
    assert len(body) < MOST_BYTES
    assert upload(strict, body, filename="a.ods").json()["error"]["code"] == "body_too_large"


@pytest.mark.parametrize("name", FORMATS)
def test_reading_stops_soon_after_the_most_patients(strict, name):
    response = upload(strict, FORMATS[name](PATIENTS * 5), filename=name)
    assert response.status_code == 413
    assert response.json()["error"]["message"].startswith("The table has over 133 rows.")


def test_a_long_sheet_is_refused_at_the_limit_unless_another_is_chosen(monkeypatch):
    body = as_xlsx([{"analyte": "tau", "value": 3}] * 200, PATIENTS)

    def read(*expected):
        return joined(blocks_from_bytes(body, Path("a.xlsx"), expected, most_rows=100)())

    assert len(read("age", "mmse")) == len(PATIENTS)
    cells = []
    monkeypatch.setattr("reticent.tables.sheets.to_cell", lambda v: cells.append(v) or str(v))
    with pytest.raises(TooManyRowsError):
        read("analyte")
    assert 100 < cells.count("tau") < 200


@pytest.mark.parametrize("name", ["a.csv", "../../no/such.parquet"])
def test_a_redcap_export_is_limited_by_its_patients_and_not_its_rows(strict, name):
    rows = [{key: str(cell or "") for key, cell in row.items()} for row in export()]
    later = [row | {"redcap_event_name": "year_2_arm_1"} for row in rows[3:120:4]]
    fitting, more = (FORMATS[name](rows[:count] + later) for count in (120, 124))
    assert len(answers(upload(strict, fitting, model="redcap", filename=name))) == 31
    assert upload(strict, more, model="redcap", filename=name).status_code == 413


@pytest.mark.slow
def test_a_transductive_model_has_its_own_limit(strict):
    assert len(answers(upload(strict, as_csv(PATIENTS[:2]), model="slow"))) == 3
    assert upload(strict, as_csv(PATIENTS[:3]), model="slow").status_code == 413


def test_a_form_and_a_wrong_option_are_refused(strict):
    table = as_csv(PATIENTS)
    assert strict.client.post("/predict/table", files={"file": table}).status_code == 415
    assert upload(strict, table, model="other").status_code == 404
    for options in ({"threshold": 90}, {"threshold": "nan"}, {"treshold": 0.5}, {"decimal": ";"}):
        (problem,) = upload(strict, table, **options).json()["error"]["problems"]
        assert problem["field"] in options
