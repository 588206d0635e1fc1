"""Labels from visits. Every history here is made up, except in the tests marked needs_data."""

import csv
import random
from collections import Counter
from datetime import date, timedelta
from itertools import pairwise

import numpy as np
import openpyxl
import pytest

import reticent
from reticent import DataError, StudyError
from reticent.cohort.assembly import cohort_from_table, read_cohort
from reticent.cohort.labelling.labelling import label_rows
from reticent.study.files import open_study
from reticent.study.schema import make_study
from reticent.tables import table_from_records
from tests.simulations.cohorts import DATA
from tests.support import QUICK_RULE, ROOT, make_cohort, make_records, needs_data, run, write_csv

COMMON = {"censoring": "drop", "window": 2, "unit": "months", "time": "when", "take": "all"}
BY_DIAGNOSIS = COMMON | {"diagnosis": "dx", "eligible": "MCI", "onset": "AD", "other": "CN"}
BY_EVENT = COMMON | {"event": "ill", "event_time": "end"}
SHAPES = pytest.mark.parametrize("visits", [BY_DIAGNOSIS, BY_EVENT], ids=["diagnosis", "event"])
LOST = "Follow-up ended within the window, without the event"
UNSEEN = "Diagnosed after the window, but not seen free of the event at its end"
UNDATED = "The patient's event or its time is not recorded"
PAQUID_STUDY = ROOT / "examples/paquid-study.toml"
ADNI_STUDY = ROOT / "examples/adni-study.toml"


def study_of(visits, **settings):
    return make_study({"id": "id", "visits": visits} | settings)


def label(records, visits, **settings):
    return label_rows(table_from_records(records), study_of(visits, **settings))


def cohort_of(records, visits, **settings):
    return cohort_from_table(table_from_records(records), study_of(visits, **settings))


def outcomes(rows):
    """Each labelled visit's outcome, by the visit's key."""
    keys = np.array(rows.table.texts("key"))[rows.known].tolist()
    return dict(zip(keys, rows.outcomes, strict=True))


def reasons(rows):
    return {step.reason: step.excluded for step in rows.flow[1:]}


def history(*visits, patient="a", **own):
    return [
        {"id": patient, "key": f"{patient}{number}", "when": when, "dx": dx} | own
        for number, (when, dx) in enumerate(visits)
    ]


def random_histories(seed, patients=150):
    """Visits on a six-month grid, which often meets a window's edge, in both shapes at once."""
    draw = random.Random(seed)
    records = []
    for patient in range(patients):
        ill = draw.choices([0, 1, None], [10, 10, 1])[0]
        end = None if draw.random() < 0.1 else 6 * draw.randrange(14)
        for month in draw.sample(range(0, 72, 6), draw.randint(1, 7)):
            records.append(
                {
                    "id": f"p{patient}",
                    "key": f"p{patient}-{month}",
                    "when": None if draw.random() < 0.04 else month,
                    "dx": draw.choices(["MCI", "CN", "AD", None], [12, 2, 3, 2])[0],
                    "ill": ill,
                    "end": end,
                    "mmse": None if draw.random() < 0.1 else draw.randint(20, 30),
                }
            )
    draw.shuffle(records)
    return records


def walk_by_diagnosis(visit, own):
    """Follow a patient month by month: None if no window starts here, else how it ends."""
    diagnosed = [row["when"] for row in own if row["dx"] == "AD"]
    dated = [when for when in diagnosed if when is not None]
    if visit["dx"] != "MCI" or (diagnosed and (not dated or min(dated) <= visit["when"])):
        return None
    for months in range(1, 100):
        found = {row["dx"] for row in own if row["when"] == visit["when"] + months}
        if "AD" in found:
            return "converter" if months <= 24 else "lost"
        if months >= 24 and found & {"MCI", "CN"}:
            return "stable"
    return "lost"


def walk_by_event(visit, own):
    ill, end = visit["ill"], visit["end"]
    if ill == 0 and end is None:
        end = max(row["when"] for row in own if row["when"] is not None)
    if ill is None or end is None or (ill and end <= visit["when"]):
        return None
    if ill:
        return "converter" if end in range(visit["when"], visit["when"] + 25) else "stable"
    return "lost" if end < visit["when"] + 24 else "stable"


def brute_force(records, visits, most_mmse=None):
    walk = walk_by_diagnosis if "diagnosis" in visits else walk_by_event
    expected = {}
    for patient in {row["id"] for row in records}:
        own = [row for row in records if row["id"] == patient]
        for visit in sorted((r for r in own if r["when"] is not None), key=lambda r: r["when"]):
            included = most_mmse is None or visit["mmse"] in range(most_mmse + 1)
            if included and (ending := walk(visit, own)):
                expected[visit["key"]] = ending
                if visits["take"] == "baseline":
                    break
    return expected


@SHAPES
@pytest.mark.parametrize("take", ["baseline", "all"])
@pytest.mark.parametrize("most_mmse", [None, 26])
@pytest.mark.parametrize("seed", range(3))
def test_labels_equal_a_walk_through_each_history(visits, take, most_mmse, seed):
    records, visits = random_histories(seed), visits | {"take": take}
    expected = brute_force(records, visits, most_mmse)
    assert set(expected.values()) == {"converter", "stable", "lost"}
    rows = label(records, visits, include={"mmse": {"max": most_mmse}} if most_mmse else {})
    assert dict.fromkeys(rows.table.texts("key"), "lost") | outcomes(rows) == expected


@SHAPES
def test_the_flow_accounts_for_every_row(visits):
    records, visits = random_histories(3), visits | {"take": "baseline"}
    rows = label(records, visits, include={"mmse": {"max": 26}})
    endings = Counter(brute_force(records, visits, 26).values())
    first, last = rows.flow[0], rows.flow[-1]
    assert (first.excluded, first.rows, first.patients) == (0, len(records), 150)
    assert all(a.rows - b.excluded == b.rows < a.rows for a, b in pairwise(rows.flow))
    assert last.rows == last.patients == endings["converter"] + endings["stable"]
    assert reasons(rows)[LOST] + reasons(rows).get(UNSEEN, 0) == endings["lost"]


@SHAPES
@pytest.mark.parametrize("take", ["baseline", "all"])
def test_row_order_does_not_matter_even_with_two_rows_for_a_visit(visits, take):
    records, visits = random_histories(4), visits | {"take": take}
    records += [row | {"key": row["key"] + "again", "mmse": 25} for row in records[::3]]
    one, other = label(records, visits), label(records[::-1], visits)
    assert (outcomes(one), one.flow) == (outcomes(other), other.flow)


def test_of_two_rows_for_the_baseline_the_fuller_is_taken():
    records = history((0, "MCI"), (0, "MCI"), (12, "AD"))
    records[1]["mmse"] = 25
    assert outcomes(label(records, BY_DIAGNOSIS | {"take": "baseline"})) == {"a1": "converter"}


@SHAPES
@pytest.mark.parametrize(
    ("unit", "write"),
    [
        ("years", lambda month: round(63.1 + month / 12, 1)),
        ("days", lambda month: month * 365.25 / 12),
        ("dates", lambda month: date(2003 + month // 12, 2 + month % 12, 17)),
        ("dates", lambda month: f"{2 + month % 12}/17/{2003 + month // 12}"),
    ],
    ids=["ages", "days", "dates", "month first"],
)
def test_every_unit_gives_the_same_cohort(visits, unit, write):
    records = random_histories(5)
    rewritten = [
        row | {name: write(row[name]) for name in ("when", "end") if row[name] is not None}
        for row in records
    ]
    one, other = label(records, visits), label(rewritten, visits | {"unit": unit})
    assert (outcomes(one), one.flow) == (outcomes(other), other.flow)


@pytest.mark.parametrize(
    ("unit", "start", "before", "edge", "after"),
    [
        ("years", 60.1, 64.09, 64.1, 64.11),  # as floats, a little under 4
        ("years", 60.4, 64.39, 64.4, 64.41),  # and a little over
        ("months", 7, 54, 55, 56),
        ("days", 100, 1560, 1561, 1562),
        ("dates", "2011-03-01", "2015-02-28", "2015-03-01", "2015-03-02"),
        ("dates", "2012-02-29", "2016-02-28", "2016-02-29", "2016-03-01"),
    ],
)
def test_the_window_leaves_out_its_start_and_includes_its_end(unit, start, before, edge, after):
    ends = {"start": start, "before": before, "edge": edge, "after": after}
    records = [
        {"id": f"{ill} {name}", "key": f"{ill} {name}", "when": start, "ill": ill, "end": end}
        for ill in ("yes", "no")
        for name, end in ends.items()
    ]
    rows = label(records, BY_EVENT | {"unit": unit, "window": 4})
    assert outcomes(rows) == {
        "yes before": "converter",
        "yes edge": "converter",
        "yes after": "stable",
        "no edge": "stable",
        "no after": "stable",
    }
    assert reasons(rows) == {"At or after onset": 1, LOST: 2}


@pytest.mark.parametrize(
    ("later", "outcome", "reason"),
    [
        ([(24, "AD")], "converter", None),
        ([(24, "MCI")], "stable", None),
        ([(24, "CN")], "stable", None),
        ([(24, "MCI"), (25, "AD")], "stable", None),
        ([(6, "CN"), (18, "AD")], "converter", None),
        ([(6, "AD"), (12, "MCI"), (48, "MCI")], "converter", None),
        ([(23, "MCI")], None, LOST),
        ([(36, None)], None, LOST),
        ([(23, "MCI"), (25, "AD")], None, UNSEEN),
        ([(30, "AD"), (36, "MCI")], None, UNSEEN),
        ([(0, "AD")], None, "At or after onset"),
        ([(-6, "AD"), (30, "MCI")], None, "At or after onset"),
        ([(30, "MCI"), (None, "AD")], None, UNDATED),
    ],
)
def test_what_later_diagnoses_make_of_a_first_visit(later, outcome, reason):
    records = history((0, "MCI"), *later) + history((0, "MCI"), (6, "AD"), patient="b")
    rows = label(records, BY_DIAGNOSIS | {"take": "baseline"})
    assert outcomes(rows).get("a0") == outcome
    assert reasons(rows).keys() & {LOST, UNSEEN, UNDATED} == {reason} & {LOST, UNSEEN, UNDATED}


def test_each_row_is_counted_under_its_first_reason():
    visits = [(None, "CN"), (0, "CN"), (3, "-4"), (6, " mci "), (9, "MCI"), (12, "ad"), (18, "CN")]
    rows = label(history(*visits), BY_DIAGNOSIS | {"take": "baseline"}, missing=[-4])
    assert outcomes(rows) == {"a3": "converter"}
    assert [(step.reason, step.excluded, step.rows) for step in rows.flow] == [
        ("In the table", 0, 7),
        ("The visit has no time", 1, 6),
        ("At or after onset", 2, 4),
        ("The visit has no diagnosis", 1, 3),
        ("The diagnosis is not MCI", 1, 2),
        ("Not the patient's first included visit", 1, 1),
    ]
    assert rows.notices == []


def test_lost_visits_keep_their_follow_up_and_are_reported():
    records = [
        *history((0, None), (18, None), (36, None), patient="a", ill="N", end=30),
        *history((6, None), patient="b", ill="Y", end=12),
    ]
    rows = label(records, BY_EVENT)
    assert rows.follow_up.years.tolist() == [2.5, 1, 0, 0.5]
    assert rows.follow_up.endings.tolist() == [0, 0, 0, 1]
    assert rows.known.tolist() == [True, False, False, True]
    many = [row | {"id": f"{row['id']}{n}", "x": n} for row in records for n in range(10)]
    (found,) = cohort_of(many, BY_EVENT, drop=["key", "dx"]).censoring_notices
    assert found.message == (
        "Left out because their outcome at the end of the window is unknown: 20 of 40 visits. "
        "Early events are all kept, so the model overstates risk: the more left out, the more so. "
        'Train with censoring = "weight" to count every patient.'
    )


def test_an_event_may_be_written_on_one_of_a_patients_rows():
    records = history((0, None), (12, None), (24, None))
    records[1] |= {"ill": True, "end": 30}
    expected = {"a0": "stable", "a1": "converter", "a2": "converter"}
    assert outcomes(label(records, BY_EVENT)) == expected


def test_one_row_for_each_patient_needs_neither_time_nor_id():
    endings = [(2, 12), (1, 12), (0, 24), (2, 36), (0, None)]
    records = [{"key": n, "ill": ill, "end": end} for n, (ill, end) in enumerate(endings)]
    visits = BY_EVENT | {"time": None, "onset": 2, "other": [0, 1], "labels": ["alive", "dead"]}
    rows = label(records, visits, id=None)
    assert outcomes(rows) == {"0": "dead", "2": "alive", "3": "alive"}
    assert reasons(rows) == {UNDATED: 1, LOST: 1}


@pytest.mark.parametrize(
    ("condition", "kept", "reason"),
    [
        ({"present": True}, ["a0", "a1", "a2"], "mmse is missing"),
        ({"min": 24}, ["a1", "a2"], "mmse is missing or under 24"),
        ({"max": 24}, ["a0", "a1"], "mmse is missing or over 24"),
        ({"min": 21, "max": 29}, ["a1"], "mmse is missing or under 21 or over 29"),
        ({"values": [20, 30]}, ["a0", "a2"], "mmse is missing or not 20 or 30"),
    ],
)
def test_a_filter_drops_visits_but_not_what_they_tell_of_the_future(condition, kept, reason):
    records = history(*[(month, "MCI") for month in (0, 1, 2, 3, 4, 40)])
    for row, mmse in zip(records, [20, 24, "30.0", -4, 99, None], strict=True):
        row["mmse"] = mmse
    settings = {"missing": [-4], "features": {"MMSE": {"missing": [99]}}}
    rows = label(records, BY_DIAGNOSIS, include={"mmse": condition}, **settings)
    assert outcomes(rows) == dict.fromkeys(kept, "stable")
    assert reasons(rows) == {reason: 6 - len(kept)}


def test_a_filter_also_applies_to_a_table_with_its_own_outcome():
    records = make_records()
    cohort, _ = make_cohort(records, include={"sex": {"values": "Female"}, "age": {"min": 65}})
    kept = [row for row in records if row["sex"] == "female" and row["age"] >= 65]
    assert cohort.values[:, 0].tolist() == [row["age"] for row in kept]
    assert cohort.labels.tolist() == [row["outcome"] == "converter" for row in kept]


@pytest.mark.parametrize(
    ("visits", "drop", "outcome_columns"),
    [(BY_DIAGNOSIS, ["ill", "end"], ["DX"]), (BY_EVENT, ["dx"], ["ill", "End"])],
)
def test_outcome_columns_never_become_features(visits, drop, outcome_columns):
    records = random_histories(6)
    cohort = cohort_of(records, visits, drop=["key", *drop])
    assert [column.name for column in cohort.columns] == ["mmse"]
    kept = cohort_of(records, visits, drop=["key", *drop], keep="when")
    assert [column.name for column in kept.columns] == ["when", "mmse"]
    for name in outcome_columns:
        with pytest.raises(StudyError) as error:
            cohort_of(records, visits, features={name: {}})
        assert str(error.value) == f"Column '{name}' holds the outcome, so it cannot be a feature."


def test_dates_that_look_like_numbers_do_not_become_a_feature():
    records = [row for row in random_histories(6) if row["when"] is not None]
    for row in records:
        row["when"] = f"{2003 + row['when'] // 12}{1 + row['when'] % 12:02}15"
    cohort = cohort_of(records, BY_DIAGNOSIS | {"unit": "dates"}, drop=["key", "ill", "end"])
    assert [column.name for column in cohort.columns] == ["mmse"]


def test_the_study_settles_ambiguous_dates_and_stand_ins():
    records = history(("02/01/2010", "MCI"), ("01/02/2012", "AD"), ("01/01/1900", "MCI"))
    records += history(("01/02/2010", "MCI"), ("02/01/2012", "AD"), patient="b")
    visits = BY_DIAGNOSIS | {"unit": "dates"}
    with pytest.raises(DataError, match="row 3, column 'when': expected a year from 1901"):
        label(records, visits)
    with pytest.raises(DataError, match="row 1, column 'when': cannot tell the order of day"):
        label(records, visits, missing="01/01/1900")
    for date_format, key in (("%d/%m/%Y", "b0"), ("%m/%d/%Y", "a0")):
        rows = label(records, visits | {"date_format": date_format}, missing="01/01/1900")
        assert outcomes(rows) == {key: "converter"}


DIFFERS = (
    "this differs from the same patient's other rows. With a status for each visit, use "
    "diagnosis in place of event."
)
UNLISTED = "List every value in the study's [visits], under onset, eligible, other or competing."
NO_ID = "the id is missing, so this visit belongs to no patient's history."


@pytest.mark.parametrize(
    ("visits", "column", "cell", "problem"),
    [
        (BY_DIAGNOSIS, "dx", "Demnetia", f"expected one of 'AD', 'MCI', 'CN'. {UNLISTED}"),
        (BY_DIAGNOSIS, "when", "V06", "expected a number."),
        (BY_DIAGNOSIS, "id", "", NO_ID),
        (BY_DIAGNOSIS, "id", "NA", NO_ID),
        (
            BY_EVENT,
            "ill",
            2,
            f"expected one of '1', 'true', 'yes', 'y', '0', 'false', 'no', 'n'. {UNLISTED}",
        ),
        (BY_EVENT, "ill", 1, DIFFERS),
        (BY_EVENT, "end", 50, DIFFERS),
        (BY_EVENT, "abeta", "17OO", "expected a number."),
        (
            BY_EVENT | {"time": None},
            "id",
            "A",
            "this patient has an earlier row. Name the column that says when each visit was, as "
            "time in the study's [visits].",
        ),
    ],
)
def test_a_bad_cell_is_placed_but_not_repeated(visits, column, cell, problem):
    records = history((0, "MCI"), (6, "MCI"), ill=0, end=40, abeta=900)
    records[1][column] = cell
    with pytest.raises(DataError) as error:
        label(records, visits, include={"abeta": {"max": 1000}})
    assert str(error.value) == f"The cohort, row 2, column '{column}': {problem}"


def test_an_empty_cohort_is_explained():
    with pytest.raises(DataError) as error:
        label(history((0, "CN"), (6, "AD"), mmse=25), BY_DIAGNOSIS, include={"mmse": {"max": 26}})
    assert str(error.value) == (
        "No row of The cohort is left. At or after onset: 1; The diagnosis is not MCI: 1."
    )


ONE_SHAPE = "visits: name either a diagnosis column, or an event column with event_time"
MIXED = "visits: event_time goes with event, and eligible with diagnosis"
FORMAT = 'visits.date_format: expected codes for the day, month and year, such as "%d/%m/%Y"'


@pytest.mark.parametrize(
    ("visits", "settings", "problem"),
    [
        (COMMON, {}, ONE_SHAPE),
        (BY_DIAGNOSIS | BY_EVENT, {}, ONE_SHAPE),
        (BY_DIAGNOSIS | {"diagnosis": ""}, {}, ONE_SHAPE),
        (BY_DIAGNOSIS | {"onset": []}, {}, "visits: diagnosis needs time, onset and eligible"),
        (BY_DIAGNOSIS | {"other": "mci"}, {}, "visits: a label or a value is listed twice"),
        (BY_EVENT | {"event_time": None}, {}, MIXED),
        (BY_EVENT | {"eligible": "MCI"}, {}, MIXED),
        (BY_EVENT | {"window": 0}, {}, "visits.window: Input should be greater than 0"),
        (BY_EVENT | {"unit": "dates", "time": None}, {}, "visits: dates need a time column"),
        (BY_EVENT | {"date_format": "%d/%m/%Y"}, {}, 'visits: date_format needs unit = "dates"'),
        (BY_EVENT | {"unit": "dates", "date_format": "DD/MM/YYYY"}, {}, FORMAT),
        (BY_EVENT | {"unit": "dates", "date_format": "%d/%M/%Y"}, {}, FORMAT),
        (
            BY_EVENT | {"time": "End"},
            {},
            "visits: time, diagnosis, event and event_time must be different columns",
        ),
        (BY_EVENT, {"id": None}, "[visits] needs id, the column that names the patient"),
        (BY_EVENT, {"target": "y"}, "[visits] makes the outcome, so leave out target and positive"),
        (BY_EVENT, {"include": {"x": {"min": 2, "max": 1}}}, "include.x: min is above max"),
        (
            BY_EVENT,
            {"include": {"x": {"min": 2, "values": 3}}},
            "include.x: give either values or a range",
        ),
    ],
)
def test_a_study_that_contradicts_itself_is_refused(visits, settings, problem):
    with pytest.raises(StudyError) as error:
        study_of(visits, **settings)
    assert str(error.value) == f"The study is not valid. {problem}."


ADNI_COURSES = [
    ["MCI", "", "MCI", "Dementia", "Dementia"],  # converts
    ["MCI", "Dementia", "MCI", "MCI", "MCI"],  # converts, though the diagnosis is withdrawn
    ["MCI", "", "MCI", "MCI", "MCI"],  # stable
    ["MCI", "CN", "CN", "", "CN"],  # stable
    ["MCI", "MCI", "", "", ""],  # lost
    ["CN", "MCI", "MCI", "Dementia", "Dementia"],  # no MCI at baseline
    ["Dementia", "Dementia"],
]


def made_up_adni(patients=105):
    draw = random.Random(0)
    schedule = [("bl", 0), ("m06", 183), ("m12", 365), ("m24", 731), ("m48", 1461)]
    records = []
    for rid in range(patients):
        course, worse = ADNI_COURSES[rid % 7], rid % 7 < 2
        entry = date(2006, 1, 1) + timedelta(days=draw.randrange(2000))
        own = {
            "AGE": round(draw.uniform(58, 88), 1),
            "PTGENDER": draw.choice(["Female", "Male"]),
            "PTEDUCAT": draw.randint(8, 20),
            "APOE4": draw.choice([0, 1, 2, ""]),
        }
        for (code, days), dx in zip(schedule, course, strict=False):
            records.append(
                {"RID": rid + 1, "VISCODE": code, "EXAMDATE": entry + timedelta(days=days)}
                | own
                | {
                    "ABETA": draw.choice([">1700", "<200", "", 741.5]),
                    "CDRSB": draw.randint(1, 4) / 2 + worse,
                    "ADAS13": round(draw.uniform(6, 22) + 8 * worse, 2),
                    "MMSE": draw.randint(26, 30) - 2 * worse,
                    "RAVLT_immediate": draw.randint(28, 50) - 10 * worse,
                    "FAQ": draw.choice([-1, 0, 1, 2, 3 + 6 * worse]),
                    "DX": dx,
                }
            )
    return records


def test_the_adni_example_trains_on_made_up_rows(tmp_path):
    data = write_csv(tmp_path / "export.csv", made_up_adni())
    result = run("train", ADNI_STUDY, "--data", data, "--out", tmp_path / "m", "--rule", QUICK_RULE)
    assert "75 patients, 9 features." in result.stdout
    assert "rows: 30 'sMCI' and 30 'cMCI' (positive), and 15 censored." in result.stdout
    assert "without an event, in 15 of 75 rows" in " ".join(result.stderr.split())


def test_a_workbooks_own_dates_give_the_same_cohort(tmp_path):
    records = made_up_adni()
    book = openpyxl.Workbook()
    for row in (records[0], *(record.values() for record in records)):
        book.active.append(list(row))
    book.save(tmp_path / "export.xlsx")
    files = (tmp_path / "export.xlsx", write_csv(tmp_path / "export.csv", records))
    one, other = (read_cohort(open_study(ADNI_STUDY, {"data": path})) for path in files)
    assert one.labels.tolist() == [True, True, False, False, False] * 15
    assert one.flow == other.flow
    np.testing.assert_array_equal(one.values, other.values)


def test_the_paquid_example_reads_made_up_rows(tmp_path):
    scores = {"MMSE": 27, "IST": 30, "HIER": 1, "CESD": 5, "CEP": 1, "male": 0}
    records = [
        {"ID": n, "age": age, "dem": n % 2, "agedem": 75.5} | scores | {"BVRT": n % 15 or "NA"}
        for n in range(24)
        for age in (70.5, 72.5)
    ]
    data = write_csv(tmp_path / "made-up.csv", records)
    cohort = read_cohort(open_study(PAQUID_STUDY, {"data": data}))
    assert cohort.class_rows == {"stable": 24, "converter": 12}
    assert list(cohort.subgroups) == ["age", "male", "CEP"]


@needs_data
@pytest.mark.parametrize(
    ("take", "mmse", "counts"),
    [("all", {"present": True}, (189, 1161, 646)), ("baseline", {"max": 26}, (48, 132, 123))],
)
def test_paquid_window_counts(take, mmse, counts):
    visits = open_study(PAQUID_STUDY, {}).visits.model_copy(
        update={"take": take, "censoring": "drop"}
    )
    changes = {"data": DATA / "paquid_visits.csv", "visits": visits, "include": {"MMSE": mmse}}
    cohort = read_cohort(open_study(PAQUID_STUDY, changes))
    rows = cohort.class_rows
    assert (rows["converter"], rows["stable"], reasons(cohort)[LOST]) == counts


@needs_data
def test_the_paquid_example_trains_on_the_visits_of_the_prepared_table():
    data = DATA / "paquid_visits.csv"
    cohort = read_cohort(open_study(PAQUID_STUDY, {"data": data}))
    with (DATA / "paquid_4y.csv").open(encoding="utf-8") as file:
        prepared = list(csv.DictReader(file))
    assert len(cohort.labels) == len(prepared) + 646
    cohort = cohort.take(cohort.known)
    assert cohort.labels.tolist() == [row["outcome"] == "converter" for row in prepared]
    assert cohort.values[:, 3].tolist() == [float(row["MMSE"]) for row in prepared]
    model = reticent.train(PAQUID_STUDY, data=data, rule=QUICK_RULE, jobs=1)
    assert model.features == ("age", "male", "CEP", "MMSE", "BVRT", "IST", "HIER", "CESD")


@needs_data
def test_pbcseq_trains_with_a_study_file_alone(tmp_path):
    (tmp_path / "pbc.toml").write_text(
        f"data = '{DATA.resolve() / 'pbcseq.csv'}'\nid = 'id'\nrule = '{QUICK_RULE}'\n"
        "[visits]\nwindow = 4\ntime = 'day'\nunit = 'days'\nlabels = ['alive', 'dead']\n"
        "take = 'baseline'\n"
        "event = 'status'\nonset = [2]\nother = [0]\ncompeting = [1]\nevent_time = 'futime'\n",
        encoding="utf-8",
    )
    with (DATA / "pbcseq.csv").open(encoding="utf-8") as file:
        ends = {row["id"]: (int(row["futime"]), row["status"]) for row in csv.DictReader(file)}
    dead = sum(days <= 1461 and status == "2" for days, status in ends.values())
    alive = sum(days > 1461 or status == "1" for days, status in ends.values())
    result = run("train", tmp_path / "pbc.toml", "--out", tmp_path / "m")
    assert "312 patients, 15 features." in result.stdout
    assert f"rows: {alive} 'alive' and {dead} 'dead' (positive), and " in result.stdout
