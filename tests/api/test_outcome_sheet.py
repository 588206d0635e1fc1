"""The sheet of outcomes, from its download through a spreadsheet to its upload."""

import io
import os
import pty
import re
import shutil
import subprocess
from datetime import date, datetime
from types import SimpleNamespace

import openpyxl
import pytest

import reticent
from reticent.errors import ServiceError
from tests.support import command, lacking, run, serving

IDS = ["007", "1e5", "=1+1", "12345678901234567890", "Zoë"]
FILLED = [("event", date(2021, 2, 3)), ("last_contact", date(2019, 4, 5))]
FILLED += [("competing", date(2017, 12, 11)), ("event", date(2016, 1, 31))]
ENDINGS = ["xlsx", "ods", "csv"]


@pytest.fixture(scope="module")
def site(tmp_path_factory, four_years, differential):
    folder = tmp_path_factory.mktemp("sheet")
    for name in (*ENDINGS, "m", "command"):
        four_years.save(folder / "models" / name)
    differential.save(folder / "models/several")
    with (
        serving(folder, "serve") as server,
        reticent.Client(f"http://127.0.0.1:{server.port}") as client,
    ):

        def assess(model, ids):
            patients = [{"age": 80, "mmse": 18}] * len(ids)
            reply = client.predict(patients, ids=ids, as_of=["2015-03-01"] * len(ids), model=model)
            return [each.prediction_id for each in reply.predictions]

        def stored(model):
            return {r.patient: (r.outcome, r.outcome_date) for r in client.records(model=model)}

        places = "--models", folder / "models", "--records", folder / "records/records.db"
        yield SimpleNamespace(
            http=server.client, client=client, assess=assess, stored=stored, places=places
        )


def test_the_sheet_has_few_columns_of_the_right_kinds(site):
    ids = site.assess("m", IDS)
    workbook = openpyxl.load_workbook(io.BytesIO(site.client.outcome_sheet("m")))
    header, *rows = workbook["Outcomes"].values
    assert header == ("patient", "assessed", "horizon", "outcome", "outcome_date", "prediction_id")
    day = datetime.fromisoformat("2015-03-01")
    assert rows == [(who, day, 4, None, None, name) for who, name in zip(IDS, ids, strict=True)]
    assert {cell.data_type for cell in workbook["Outcomes"]["A"]} == {"s"}
    assert offered(workbook) == ["event", "competing", "last_contact", "remove"]
    several = openpyxl.load_workbook(io.BytesIO(site.client.outcome_sheet("several")))
    assert offered(several) == ["AD", "FTD", "LBD", "remove"]
    (*_, logged) = site.client.accesses(patient="007", action="export")
    assert logged.count == len(IDS)


def offered(workbook):
    (rule,) = (r for r in workbook["Outcomes"].data_validations.dataValidation if r.type == "list")
    sheet, cells = rule.formula1.split("!")
    return [cell.value for (cell,) in workbook[sheet][cells.replace("$", "")]]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_sheet_survives_libreoffice(site, tmp_path, tmp_path_factory, ending):
    if shutil.which("soffice") is None:
        lacking("LibreOffice is not on the PATH")
    site.assess(ending, IDS)
    workbook = openpyxl.load_workbook(io.BytesIO(site.client.outcome_sheet(ending)))
    sheet = workbook["Outcomes"]
    for row, (outcome, day) in enumerate(FILLED, start=2):
        sheet.cell(row, 4).value, sheet.cell(row, 5).value = outcome, day
    for row in (2, 3, 5):  # these must then find their predictions by the patient's id
        sheet.cell(row, 6).value = None
    workbook.save(tmp_path / "due.xlsx")
    profile = f"-env:UserInstallation={(tmp_path_factory.getbasetemp() / 'office').as_uri()}"
    convert = ["--convert-to", ending, "--outdir", tmp_path / "saved", tmp_path / "due.xlsx"]
    subprocess.run(["soffice", profile, "--headless", *convert], check=True, timeout=240)

    saved = tmp_path / f"saved/due.{ending}"
    found = site.client.preview_outcomes(saved, model=ending)
    assert (found.statuses["recorded"], found.empty, found.warnings) == (4, 1, [])
    site.client.import_outcomes(saved, found.confirm, model=ending)
    assert site.stored(ending) == dict(zip(IDS, [*FILLED, (None, None)], strict=True))
    if ending == "xlsx":
        assert offered(openpyxl.load_workbook(saved)) == offered(workbook)


def test_the_client_is_told_when_what_it_saw_no_longer_stands(site, tmp_path):
    client, (name,) = site.client, site.assess("m", ["stale"])
    (table := tmp_path / "o.csv").write_text(
        f"prediction_id,outcome,outcome_date\n{name},converter,2021-02-03\n"
    )
    found = client.preview_outcomes(table)
    client.report_outcomes({name: ("converter", "2020-01-01")}, replaces=[])
    earlier = {name: ("last_contact", "2018-01-01")}
    for attempt in (
        lambda: client.import_outcomes(table, found.confirm),
        lambda: client.report_outcomes(earlier, correction=True, replaces=[]),
        lambda: client.report_patients({"stale": None}, model="m", replaces=[]),
    ):
        with pytest.raises(ServiceError, match="Nothing was stored") as caught:
            attempt()
        assert (caught.value.status, caught.value.code) == (409, "outcome_changed")
    asked = {"patient": "stale", "action": "read"}
    looks = site.http.get("/accesses", params=asked).json()["accesses"]
    assert [each["detail"] for each in looks].count({"preview": True}) == 4  # the refusals too
    assert site.stored("m")["stale"] == ("event", date(2020, 1, 1))
    seen = client.record(name).outcome_history[-1].id
    assert client.report_outcomes(earlier, correction=True, replaces=seen)[0].status == "corrected"
    # A caller who sends neither is not asked.
    assert site.http.post("/outcomes/table", content=table.read_bytes()).status_code == 200
    assert site.stored("m")["stale"] == ("event", date(2021, 2, 3))


def at_a_terminal(words, typed):
    main, terminal = pty.openpty()
    os.write(main, typed.encode())
    status = subprocess.run(
        command(*words), stdin=terminal, stdout=terminal, timeout=120
    ).returncode
    shown = os.read(main, 1 << 16).decode()
    os.close(main)
    os.close(terminal)
    return status, shown


@pytest.mark.slow
def test_the_command_shows_the_changes_and_asks(site, tmp_path):
    site.assess("command", ["007"])
    file = tmp_path / "due.xlsx"
    download = "records", "outcome-sheet", file, "--model", "command", *site.places
    run(*download)
    workbook = openpyxl.load_workbook(file)
    workbook.active["D2"], workbook.active["E2"] = "converter", date(2021, 2, 3)
    workbook.save(file)
    assert "may have been filled in" in run(*download, status=1).stderr

    words = "records", "import-outcomes", file, *site.places
    outdated = run(*words, "--dry-run").stdout.split()[-1]
    site.client.report_patients({"007": ("event", "2018-01-01")}, model="command")
    assert "Nothing was stored" in run(*words, "--confirm", outdated, status=1).stderr
    status, shown = at_a_terminal(words, "\n")
    assert re.search(r"2 +007 +event 2018-01-01 \(anonymous\) +event 2021-02-03 +replaces", shown)
    assert (status, site.stored("command")) == (1, {"007": ("event", date(2018, 1, 1))})
    status, _ = at_a_terminal(words, "y\n")
    assert (status, site.stored("command")) == (0, {"007": ("event", date(2021, 2, 3))})
