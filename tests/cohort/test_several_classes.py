"""How a column of three labels or more becomes classes."""

import re

import numpy as np
import pytest

from reticent.cohort.assembly import cohort_despite_doubts, cohort_from_table, read_cohort
from reticent.cohort.external import label_external, site_study
from reticent.cohort.labelling.class_doubts import are_spellings_of_one
from reticent.errors import DataError, DoubtError, StudyError
from reticent.outcomes import outcome_of, with_labels_of
from reticent.study.files import open_study
from reticent.study.schema import make_study
from reticent.tables import read_table
from tests.support import codes, run, write_csv

THREE = {"AD": 60, "FTD": 40, "LBD": 30}
RANDOM = np.random.default_rng(0).random((400, 3)).round(3)


@pytest.fixture
def table(tmp_path):
    def write(counts, target="dx", **features):
        """A feature is a function of the row's label and of a number from 0 to 1."""
        labels = [label for label, count in counts.items() for _ in range(count)]
        records = [
            {"a": a, "b": b, target: label} | {name: f(label, u) for name, f in features.items()}
            for label, (a, b, u) in zip(labels, RANDOM.tolist(), strict=False)
        ]
        write_csv(tmp_path / "table.csv", records)
        return tmp_path / "table.csv"

    return write


def cohort_of(path, target="dx", **settings):
    return read_cohort(make_study({"data": path, "target": target, **settings}))


def at_site(table, counts, trained, flags, **settings):
    study = with_labels_of(make_study({"target": "dx", **settings}), trained.outcome)
    study = site_study(study, None, flags)
    positive = flags.get("positive")
    found = label_external(
        table(counts), study, trained.columns, trained.classes, positive=positive
    )
    return found.cohort.class_rows


def test_classes_are_sorted_unless_they_have_an_order(table):
    numbered = cohort_of(table({10: 20, 2: 30, 1: 40}))
    assert list(numbered.class_rows.items()) == [("1", 40), ("2", 30), ("10", 20)]
    assert "numbers_as_classes" in codes(numbered.notices)
    stages = cohort_of(table(THREE), order="lbd, ad,FTD")
    assert list(stages.class_rows.items()) == [("LBD", 30), ("AD", 60), ("FTD", 40)]
    assert stages.outcome.ordered
    two = cohort_of(table({"a, b": 20, "c": 40}), order=["a, b", "c"])
    assert (two.outcome.positive, two.prevalence) == ("c", pytest.approx(2 / 3))
    for ask in (stages.swapped, lambda: stages.prevalence):
        with pytest.raises(ValueError, match="Several classes have no event"):
            ask()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"order": "AD,ad,FTD"}, "'ad' is listed twice"),
        ({"order": "AD"}, "expected two classes or more"),
        ({"order": "AD,FTD", "positive": "AD"}, "Give only one"),
        ({"order": "AD,FTD", "follow_up": "t", "horizon": 1}, "is for a column of classes"),
        ({"merge": ["AD"]}, "expected OLD=NEW"),
        ({"merge": ["AD=x", "ad=y"]}, "a label can join only one class"),
        ({"merge": {1: 0, 2: 1}}, "'1' is both a label to merge and a class to join"),
    ],
)
def test_a_study_refuses_keys_that_disagree(settings, message):
    with pytest.raises(StudyError, match=message):
        make_study({"target": "dx", **settings})


@pytest.mark.parametrize(
    ("counts", "settings", "message"),
    [
        (THREE, {"order": "AD,FTD"}, "The order must name every class once. It has 'AD', 'FTD'"),
        (THREE | {"PSP": 4}, {}, "--merge PSP=CLASS, or leave its rows out with --missing dx=PSP."),
        ({"stable": 50, "ill": 40, "stabel": 1}, {}, "--merge stabel=stable"),
        (
            {"stable": 50, "ill": 40, "see notes": 1},
            {"positive": "ill"},
            "'see notes' may be a slip",
        ),
        (THREE | {"AD?": 1}, {"positive": "AD"}, "--merge 'AD?=AD'"),
        (THREE | {"\x1b[0m": 1}, {}, r"--merge '\x1b[0m=CLASS'"),
        (THREE | {"probable AD": 4}, {"positive": "AD"}, "--merge 'probable AD=not AD'"),
        ({f"kind {n}": 10 for n in range(21)}, {}, "Join some with --merge OLD=NEW"),
        (dict.fromkeys(range(30), 10), {"positive": 3}, "If it is a measurement"),
        (THREE | {f"note {n}": 1 for n in range(60)}, {"positive": "AD"}, "If it is free text"),
        (THREE | {"AD|LBD": 20}, {}, "'|' separates the possible classes"),
    ],
)
def test_labels_that_cannot_be_classes_are_refused_with_a_way_on(table, counts, settings, message):
    with pytest.raises(DataError) as caught:
        cohort_of(table(counts), **settings)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("target", "counts", "code"),
    [
        ("cdr", dict.fromkeys([0, 0.5, 1], 20), "looks_like_measurement"),
        ("dx", dict.fromkeys(range(12), 12), "looks_like_measurement"),
        ("dx", dict.fromkeys([28, 29, 30], 20), "looks_like_measurement"),
        ("pain_score", dict.fromkeys([1, 2, 3], 20), "looks_like_measurement"),
        ("falls", {0: 90, 1: 50, 2: 30, 3: 15, 4: 10}, "looks_like_measurement"),
        ("status", dict.fromkeys([0, 1, 2], 20), "looks_like_status"),
        ("dx", dict.fromkeys(["alive", "dead", "censored"], 20), "looks_like_status"),
        ("dx", dict.fromkeys(["Alzheimer", "Alzheimer's", "FTD"], 20), "similar_classes"),
        ("dx", {"yes": 30, "no": 30, "Y": 12}, "similar_classes"),
        ("dx", THREE | {"Unknown": 20}, "missing_as_class"),
        ("dx", dict.fromkeys([0, 1, 9], 20), "missing_as_class"),
    ],
)
def test_doubtful_labels_stop_training_until_they_are_checked(table, target, counts, code):
    path = table(counts, target)
    with pytest.raises(DoubtError, match=f"--keep {target}"):
        cohort_of(path, target)
    warned = cohort_despite_doubts(read_table(path, ()), make_study({"target": target}), 10)
    assert [notice.code for notice in warned.notices if notice.severity == "warning"] == [code]
    assert len(cohort_of(path, target, keep=target).classes) == len(counts)
    if code != "missing_as_class":
        assert cohort_of(path, target, order=list(counts)).outcome.ordered


def test_slips_are_told_from_different_classes():
    same = "Lewy body/Lewy-body,vascular/vasular,FTD/FDT,dementia/dementa,mixed/Mixed."
    different = (
        "AD/PD,type A/type B,typeA/typeB,stage II/stage III,stageII/stageIII,STEMI/NSTEMI,"
        "typical/atypical,aMCI/naMCI,hypothyroid/hyperthyroid,B+/B-,1/-1,12/21,<5/>5,G1/G2"
    )
    pairs = f"{same},{different}".split(",")
    assert [pair for pair in pairs if are_spellings_of_one(*pair.split("/"))] == same.split(",")


def test_merging_and_dropping_hold_at_a_site_too(table):
    settings = {"merge": ["psp=other", "CBD=other"], "missing": ["dx=CJD"]}
    trained = cohort_of(table(THREE | {"PSP": 6, "CBD": 6, "CJD": 3}), **settings)
    assert trained.class_rows == THREE | {"other": 12}
    site = {"ad": 5, "PSP": 4, "CJD": 2, "Lewy": 3}
    rows = at_site(table, site, trained, {"merge": ["Lewy=LBD"]}, **settings)
    assert rows == {"AD": 5, "FTD": 0, "LBD": 3, "other": 4}
    with pytest.raises(DataError, match="has 'Lewy', first in row 13, and the model has 'AD', "):
        at_site(table, site, trained, {}, **settings)
    with pytest.raises(StudyError, match="--positive has no meaning for it"):
        at_site(table, site, trained, {"positive": "AD"}, **settings)


def test_one_class_against_the_rest_remembers_only_shared_labels(table):
    trained = cohort_of(table(THREE | {"Mrs Roe's tumour": 1}), positive="ad")
    assert trained.class_rows == {"not AD": 71, "AD": 60}
    study = with_labels_of(make_study({"target": "dx", "positive": "ad"}), trained.outcome)
    assert "Roe" not in f"{study} {trained.notices}"
    assert "rare_labels" in codes(trained.notices)
    outcome = outcome_of(study, trained.classes)
    assert list(map(outcome.label_of, ["ftd", "Not AD", "ad", "PSP"])) == [0, 0, 1, None]
    site, flags = {"AD": 5, "FTD": 4, "Lewy": 3}, {"merge": ["Lewy=LBD"]}
    assert at_site(table, site, trained, flags, positive="ad") == {"not AD": 7, "AD": 5}


def test_value_labels_name_the_classes_and_codes_still_work(tmp_path):
    pyreadstat, pandas = map(pytest.importorskip, ["pyreadstat", "pandas"])
    frame = pandas.DataFrame({"a": RANDOM[:80, 0], "dx": [1, 2, 3, 4] * 20})
    labels = {"dx": {1: "CN", 2: "MCI", 3: "dementia", 4: "severe"}}
    pyreadstat.write_sav(frame, tmp_path / "t.sav", variable_value_labels=labels)
    study = make_study({"target": "dx", "order": "1,mci,3", "merge": "4=3"})
    cohort = cohort_from_table(read_table(tmp_path / "t.sav", ()), study)
    assert list(cohort.class_rows.items()) == [("CN", 20), ("MCI", 20), ("dementia", 40)]
    assert list(map(cohort.outcome.label_of, ["2", "4", "Severe"])) == [1, 2, 2]


def test_a_dictionary_names_the_classes_of_a_raw_export(table, tmp_path):
    fields = [("a", "text", ""), ("b", "text", ""), ("dx", "radio", "1, CN | 2, MCI | 3, AD")]
    keys = ("field_name", "field_type", "select_choices_or_calculations")
    rest = {"form_name": "visit", "field_label": ""}
    write_csv(tmp_path / "d.csv", [dict(zip(keys, f, strict=True)) | rest for f in fields])
    cohort = cohort_of(table({1: 20, 2: 30, 3: 40}), dictionary=tmp_path / "d.csv")
    assert cohort.class_rows == {"AD": 40, "CN": 20, "MCI": 30}
    assert cohort.outcome.label_of("3") == 0


PLACE = {"AD": 2, "FTD": 0, "LBD": 1}


@pytest.mark.parametrize(
    "features",
    [
        {"code": lambda label, u: PLACE[label]},
        {"group": lambda label, u: label.lower() if u > 0.02 else "ad"},
        {"kind": lambda label, u: f"{label}-{u > 0.5}"},
        {"marker": lambda label, u: PLACE[label] + 0.9 * u},
        {"subtype": lambda label, u: u if label == "FTD" else ""},
        {"is_AD": lambda label, u: int(label == "AD")},
        {"p": lambda label, u: int(label == "AD"), "q": lambda label, u: int(label != "FTD")},
    ],
    ids=lambda features: next(iter(features)),
)
def test_a_copy_or_a_recoding_of_the_classes_is_a_leak(table, features):
    with pytest.raises(DoubtError, match=f"Column '{next(iter(features))}' looks like a leak"):
        cohort_of(table(THREE, **features))


def test_a_feature_may_mark_out_one_class(table):
    signs = {
        "sign": lambda label, u: int(label == "LBD"),
        "grade": lambda label, u: 1 + int(3 * u) if label == "FTD" else 0,
        "titre": lambda label, u: (1 + u) * (100 if label == "AD" else 1),
    }
    assert len(cohort_of(table(THREE, **signs)).columns) == 5


def test_inspect_writes_a_study_that_gives_the_same_classes(table, tmp_path):
    flags = ["--target", "dx", "--order", "other,AD,FTD", "--merge", "LBD=other"]
    run("inspect", table(THREE), *flags, "--write-study", tmp_path / "study.toml")
    assert read_cohort(open_study(tmp_path / "study.toml", {})).classes == ("other", "AD", "FTD")


def test_a_model_describes_its_classes(differential):
    for text in (str(differential), differential._repr_html_()):
        assert "AD, FTD or LBD" in text
        assert re.search(r"[12]\.\d\d classes on average, holding the true one for \d+%", text)
