"""An export gives each patient the chart that an EHR would have sent."""

import gzip
import json
import os
import signal
import subprocess
import sys
import tempfile
import tomllib
from datetime import UTC, date, datetime

import pytest

from reticent import cores
from reticent.ehr.bulk import files, grouping
from reticent.ehr.bulk.export import Export
from reticent.ehr.fhir.events import ending_of
from reticent.ehr.fhir.resources.bundles import WITHHELD, unpack
from reticent.ehr.fhir.resources.identity import Identity
from reticent.errors import DataError, ReticentError
from reticent.study.fhir import FhirMapping
from tests.simulations.exports import LOINC, MMSE, STUDY, simulate

MAPPING = FhirMapping(**tomllib.loads(STUDY)["fhir"])
NO_RESOURCE = "expected a FHIR resource, with a resourceType as FHIR spells it"
KICKOFF = "https://ehr.example/fhir/Group/all/$export"
TIME = "2024-05-01T02:00:00Z"


def patient(name, **more):
    return {"resourceType": "Patient", "id": name, **more}


def about(subject, name, kind="Condition", **more):
    return {"resourceType": kind, "id": name, "subject": {"reference": subject}, **more}


def result(name, code=MMSE, day="2020-01-01", **more):
    given = {"code": {"coding": [{"system": LOINC, "code": code}]}, "effectiveDateTime": day}
    return about("Patient/a", name, "Observation", **{"status": "final", **given, **more})


def link(kind, reference):
    return [{"type": kind, "other": {"reference": reference}}]


def ndjson(*objects):
    return b"".join(json.dumps(each).encode() + b"\n" for each in objects)


def write(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def opened(folder, *resources, manifest=None, mapping=MAPPING):
    write(folder, {"all.ndjson": ndjson(*resources)})
    if manifest is not None:
        write(folder, {"manifest.json": ndjson({"transactionTime": TIME} | manifest)})
    return Export.open(folder, mapping)


def own(chart, identity):
    return identity.id, [r.id for r in chart.resources if identity.owns(r) == "own"]


def charts(export):
    return list(export.map(lambda chart, _: chart))


def event(name, **detail):
    return {"exportId": "1", "eventId": name, "eventDetail": detail}


def refusal(folder):
    with pytest.raises(DataError) as caught:
        Export.open(folder)
    return str(caught.value).replace(str(folder), "EXPORT").replace(os.sep, "/")


def test_files_are_read_under_the_names_and_in_the_forms_that_clients_give(tmp_path):
    one, two, three, four = (ndjson(about("Patient/a", f"c{n}")) for n in range(1, 5))
    contents = {
        "1.Patient.ndjson": b"\xef\xbb\xbf" + ndjson(patient("b")).strip() + b"\r\n\r\n \n" + one,
        "PATIENT.NDJSON": ndjson(patient("a")).strip(),
        "Condition.000.ndjson.gz": gzip.compress(two) + gzip.compress(three),
        "unpacked [by the client].ndjson.gz": four,
        "empty.ndjson": b"",
        "._Patient.ndjson": b"\0\5\x16\7",
        "notes.txt": b"not FHIR",
        "yesterday/Patient.ndjson": ndjson(patient("c")),
    }
    export = Export.open(write(tmp_path, contents))
    assert list(export.map(own)) == [("a", ["c1", "c2", "c3", "c4"]), ("b", [])]
    assert (export.time, export.is_whole, export.kinds) == (None, True, {"Patient", "Condition"})
    assert charts(export)[1].searched == {"Patient", "Condition"}


def test_every_kind_of_subject_finds_its_patient_and_the_rest_are_counted(tmp_path):
    number, shared = ({"system": "urn:x", "value": value} for value in "12")
    export = opened(
        tmp_path,
        patient("a", identifier=[number, shared]),
        patient("b", identifier=[shared]),
        patient(""),
        patient("unprintable\n!"),
        about("Patient/a", "1"),
        about("https://ehr.example/fhir/Patient/a", "2"),
        about("Patient/a/_history/3", "3"),
        about("urn:uuid:a", "4"),
        about("", "5") | {"subject": {"identifier": number}},
        about("https://elsewhere.example/Patient/a", "of another server"),
        about("", "of either") | {"subject": {"identifier": shared}},
        about("Patient/absent", "6"),
        about("Group/a", "7"),
        manifest={"request": KICKOFF},
    )
    assert list(export.map(own)) == [("a", ["1", "2", "3", "4", "5"]), ("b", [])]
    assert (export.patients, export.unnamed, export.without_patient) == (4, 2, 3)


def test_references_may_name_the_server_otherwise_than_the_request_does(tmp_path):
    behind_a_proxy = about("http://inner:8080/fhir/Patient/a", "1")
    export = opened(tmp_path, patient("a"), behind_a_proxy, manifest={"request": KICKOFF})
    assert list(export.map(own)) == [("a", ["1"])]


def test_a_merged_record_is_the_survivors(tmp_path):
    export = opened(
        tmp_path,
        patient("oldest", link=link("replaced-by", "Patient/old")),
        patient("old", link=link("replaced-by", "urn:uuid:survivor")),
        patient("survivor", link=link("replaces", "Patient/gone")),
        patient("x", link=link("seealso", "Patient/survivor")),
        patient("y", link=link("replaces", "https://elsewhere.example/Patient/x")),
        *(about(f"Patient/{name}", name) for name in ("gone", "old", "oldest", "survivor", "x")),
        manifest={"request": KICKOFF},
    )
    merged = ("survivor", ["gone", "old", "oldest", "survivor"])
    assert list(export.map(own)) == [merged, ("x", ["x"]), ("y", [])]
    assert (export.patients, export.unnamed, export.without_patient) == (3, 0, 0)


def test_a_medication_goes_to_those_who_are_given_it(tmp_path):
    orders = [
        about(f"Patient/{who}", who + n, "MedicationRequest", medicationReference={"reference": to})
        for who, n, to in (("a", "1", "Medication/m"), ("a", "2", "Medication/m"))
    ]
    medicines = [{"resourceType": "Medication", "id": name} for name in "mn"]
    export = opened(tmp_path, patient("a"), patient("b"), *orders, *medicines)
    assert [[m.id for m in c.of_kind("Medication")] for c in charts(export)] == [["m"], []]
    assert export.without_patient == 0


def test_only_the_newest_version_counts_and_a_deleted_resource_does_not(tmp_path):
    deletions = [{"request": {"method": "DELETE", "url": u}} for u in ("Condition/2", "Patient/c")]
    write(tmp_path, {"deleted/1.ndjson": ndjson({"resourceType": "Bundle", "entry": deletions})})
    export = opened(
        tmp_path,
        *map(patient, "aabc"),
        *[about("Patient/a", "1")] * 2,
        about("Patient/a", "2"),
        about("Patient/b", "moved", meta={"lastUpdated": "2020-01-01T09:00:00Z"}),
        about("Patient/a", "moved", meta={"lastUpdated": "2020-01-01T10:00:00+02:00"}),
        *(result("differs", valueInteger=score) for score in (20, 21)),
    )
    assert list(export.map(own)) == [("a", ["1", "differs", "differs"]), ("b", ["moved"])]


def test_of_what_is_not_read_only_the_contacts_are_kept(tmp_path):
    masked = {"extension": [{"url": "http://x/data-absent-reason", "valueCode": "masked"}]}
    panel = result("panel", "9-9", component=[{"code": result("")["code"], "valueInteger": 20}])
    visit = about("Patient/a", "e", "Encounter", status="finished", period={"start": "2019-01-01"})
    export = opened(
        tmp_path,
        patient("a"),
        panel,
        result("masked", day="2018-01-01") | {"code": masked},
        *(result(f"pulse{n}", f"{n}-0", valueInteger=60) for n in range(3)),
        *(result(f"wrong{n}", "1-0", status="entered-in-error") for n in range(2)),
        visit | {"reasonCode": [{"text": "headache"}]},
        about("Patient/a", "p", "Procedure", code={"text": "x"}, performedDateTime="2021-01-01"),
        about("Patient/a", "claim", "Claim"),
    )
    (chart,) = charts(export)
    kept = {resource.id: resource.content for resource in chart.resources}
    assert set(kept) == {"a", "e", "panel", "masked", "pulse0", "wrong0", "wrong1", "p"}
    assert (kept["panel"], kept["e"]) == (panel, visit)
    assert kept["pulse0"].keys() == {"resourceType", "id", "subject", "status", "effectiveDateTime"}
    assert kept["p"].keys() == {"resourceType", "id", "subject", "performedDateTime"}
    assert [span.day for span in chart.masked] == ["2018-01-01"]


def test_the_latest_date_is_neither_in_the_future_nor_only_planned(tmp_path):
    planned = about("Patient/a", "e", "Encounter", status="planned", period={"start": "2022-01-01"})
    days = "2021-03-04", "2999-01-01", "2021-13-01", "2020"
    export = opened(tmp_path, patient("a"), planned, *(result(d, "1-0", d) for d in days))
    assert export.latest == datetime(2021, 3, 4, 23, 59, 59, tzinfo=UTC)


@pytest.mark.parametrize(
    ("manifest", "why", "declines"),
    [
        ({"request": f"{KICKOFF}?_since=2024"}, "the export was limited by _since", True),
        ({"request": f"{KICKOFF}?_elements=id"}, "the export was limited by _elements", True),
        (
            {"request": f"{KICKOFF}?_typeFilter=Claim%3Fuse%3Dclaim,Condition%3Fcode%3Da,b"},
            "the export was limited to some Conditions",
            True,
        ),
        (
            {"request": f"{KICKOFF}?patient=Patient/a"},
            "the export was limited to some Patients",
            False,
        ),
        (
            {"error": [{"type": "OperationOutcome", "url": "x"}]},
            "the export reports errors, in files that are not in its folder",
            True,
        ),
        (
            {"output": [{"type": "Patient", "count": 1}] * 2 + [{"type": "Claim", "count": 5}]},
            "the export has fewer Patients than its manifest lists",
            True,
        ),
    ],
)
def test_a_manifest_shows_that_an_export_is_not_whole(tmp_path, manifest, why, declines):
    export = opened(tmp_path, patient("a"), manifest=manifest)
    assert (export.is_whole, export.why_not_whole) == (False, [why])
    assert charts(export)[0].gaps == ({why} if declines else set())


def test_filtered_observations_are_no_history(tmp_path):
    request = f"{KICKOFF}?_typeFilter=Observation%3Fdate%3Dge2020"
    (chart,) = charts(opened(tmp_path, patient("a"), result("1"), manifest={"request": request}))
    assert chart.history_gaps == {"the export was limited to some Observations"}
    assert chart.partial == {"Observation"}


@pytest.mark.parametrize(
    ("severity", "code", "gaps", "warned"),
    [
        ("error", "exception", {"the EHR reported that the search failed"}, False),
        ("information", "suppressed", {WITHHELD}, False),
        ("warning", "processing", set(), True),
        ("information", "informational", set(), False),
    ],
)
def test_reported_errors_count_as_in_a_served_chart(tmp_path, severity, code, gaps, warned):
    outcome = {"resourceType": "OperationOutcome", "issue": [{"severity": severity, "code": code}]}
    write(tmp_path, {"error/1.OperationOutcome.ndjson": ndjson(outcome)})
    export = opened(tmp_path, patient("a"), manifest={"error": [{"url": "x"}]})
    (chart,) = charts(export)
    assert (export.is_whole, chart.gaps, chart.warned) == (not gaps, gaps, warned)


@pytest.mark.parametrize(
    ("posted", "ending", "why"),
    [
        ({"_type": "Patient"}, "download_complete", []),
        ({"_since": "2024"}, "download_complete", ["the export was limited by _since"]),
        ({}, "download_error", ["the export's log shows that its download did not finish"]),
    ],
)
def test_the_last_run_in_a_clients_log_describes_the_export(tmp_path, posted, ending, why):
    log = ndjson(
        event("kickoff", exportUrl=f"{KICKOFF}?_until=2020"),
        event("status_complete", transactionTime="2020-01-01T00:00:00Z", errorFileCount=1),
        event("client_error"),
        event("kickoff", exportUrl=KICKOFF, requestParameters=posted),
        event("status_complete", transactionTime=TIME, errorFileCount=0),
        event("download_request", fileUrl="1"),
        event(ending, fileUrl="1"),
    )
    export = opened(write(tmp_path, {"log.ndjson": log}), patient("a"))
    assert (export.time, export.why_not_whole) == (datetime.fromisoformat(TIME), why)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (b'{"resourceType": "Patient", "name": "Ada', "expected one whole JSON object, in UTF-8"),
        (b'{"name": "Ad\xe9"}', "expected one whole JSON object, in UTF-8"),
        (b'["Ada"]', "expected one whole JSON object, in UTF-8"),
        (b'{"name": "Ada"}', NO_RESOURCE),
        (b'{"resourceType": "CONDITION"}', NO_RESOURCE),
        (b'{"resourceType": "Observation."}', NO_RESOURCE),
        (
            b'{"resourceType": "Encounter", "period": ' + b"[" * 500 + b"]" * 500 + b"}",
            "it is nested too deeply",
        ),
    ],
    ids=range(7),
)
def test_a_damaged_line_is_named_and_not_quoted(tmp_path, monkeypatch, line, problem):
    monkeypatch.setattr(files, "BATCH_BYTES", 100)
    write(tmp_path, {"a.ndjson.gz": gzip.compress(ndjson(*map(patient, "abcde")) + b"\n" + line)})
    assert refusal(tmp_path) == f"EXPORT/a.ndjson.gz, line 7: {problem}."


def test_a_gzip_file_that_is_cut_off_is_named(tmp_path):
    whole = gzip.compress(ndjson(*map(patient, "abc")), compresslevel=0)
    write(tmp_path, {"a.ndjson.gz": whole[:-20]})
    assert refusal(tmp_path) == (
        "EXPORT/a.ndjson.gz, line 3: the gzip file is cut off or damaged. Download it again."
    )


def test_an_endless_line_is_refused_before_its_end(tmp_path):
    write(tmp_path, {"a.ndjson.gz": gzip.compress(b" " * 2**20) * 10_000})
    assert refusal(tmp_path) == "EXPORT/a.ndjson.gz, line 1: it is longer than the limit of 32 MB."


def test_a_wrong_folder_is_explained(tmp_path):
    missing = "EXPORT is not a folder. Give the one that holds the export."
    empty = "EXPORT holds no *.ndjson or *.ndjson.gz files of resources."
    assert (refusal(tmp_path / "none"), refusal(tmp_path)) == (missing, empty)
    write(tmp_path, {"may/a.ndjson": ndjson(about("Patient/a", "1"))})
    assert refusal(tmp_path) == f"{empty} Its folder 'may' does."
    assert refusal(tmp_path / "may/a.ndjson") == missing
    assert refusal(tmp_path / "may") == (
        "EXPORT holds no Patients. Export that type of resource too."
    )
    write(tmp_path, {"may/manifest.json": b"{\n"})
    assert refusal(tmp_path / "may") == "EXPORT/manifest.json, line 2: expected JSON, in UTF-8."


def test_several_processes_give_what_each_patients_own_bundle_does(tmp_path, monkeypatch):
    population, day = simulate(40, unmapped=3), date(2021, 1, 1)
    until = datetime(2021, 1, 1, 23, 59, 59, tzinfo=UTC)

    def read(chart, identity):
        scores = {r.id: r.content for r in chart.of_kind("Observation") if "-m" in r.id}
        return identity.name(MAPPING), ending_of(chart, identity, MAPPING, until), scores

    export = Export.open(population.write_export(tmp_path, day), MAPPING, jobs=2)
    monkeypatch.setattr(cores, "SECONDS_ALONE", 0)
    monkeypatch.setattr("reticent.ehr.bulk.export.BATCH_BYTES", 5_000)
    found, processes = zip(*export.map(lambda *given: (read(*given), os.getpid())), strict=True)
    served = [unpack(person.bundle(day)) for person in population.people]
    assert list(found) == [read(chart, Identity(chart)) for chart in served]
    assert os.getpid() not in processes
    assert (export.time, export.is_whole) == (until, True)


def test_nothing_is_left_in_the_temporary_folder(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with grouping.grouping():
        assert [path.stat().st_mode & 0o777 for path in scratch.iterdir()] == [0o700]
    export = opened(tmp_path, patient("a"))
    with pytest.raises(DataError):
        opened(tmp_path, patient("a"), {})
    monkeypatch.setattr(grouping, "MEMORY_LIMIT", "100KB")
    with pytest.raises(ReticentError, match="The export cannot be sorted in"):
        opened(tmp_path, patient("a"))
    assert (list(scratch.iterdir()), list(export.map(own))) == ([], [("a", [])])


def test_nor_when_the_command_is_told_to_stop(tmp_path):
    program = (
        "import signal; from reticent.ehr.bulk.grouping import grouping\n"
        "with grouping(): signal.raise_signal(signal.SIGTERM)"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    ended = subprocess.run([sys.executable, "-c", program], env=environment, check=False)
    assert (ended.returncode, list(tmp_path.iterdir())) == (128 + signal.SIGTERM, [])
