"""The public cohorts that benchmarks and tests read in place, and where they are."""

import os
from pathlib import Path

from reticent.study.schema import Study

DATA = Path(os.environ.get("RETICENT_TEST_DATA", Path(__file__).parents[3] / "shared" / "data"))


PIMA_GAPS = tuple(f"{name}=0" for name in ("plas", "pres", "skin", "insu", "mass"))


def _study(file, target, positive, id_column=None, **settings) -> Study:
    return Study(data=DATA / file, target=target, positive=positive, id=id_column, **settings)


STUDIES = {
    "paquid_4y": _study("paquid_4y.csv", "outcome", "converter", "ID"),
    "ad_data": _study("ad_data.csv", "Class", "Impaired"),
    "australian": _study("australian.csv", "label", "1"),
    "breast_cancer": _study("breast_cancer_wisconsin.csv", "Class", "4", "Sample_code_number"),
    "diabetes": _study("diabetes_pima.csv", "class", "tested_positive", missing=PIMA_GAPS),
    "heart": _study("heart_statlog.csv", "class", "present"),
    "liver": _study("liver_disorders.csv", "selector", "2"),
    "splice": _study("splice.csv", "label", "1"),
}
LUO_SETS = ("australian", "breast_cancer", "diabetes", "heart", "liver", "splice")

MITBIH = Study(
    data=DATA / "mitbih_beats.csv.gz",
    target="label",
    drop=("record", "sample", "symbol", "seconds"),
    rule="dcp",
    classifiers={"svm_rbf": {"C": 10.0}},
)
