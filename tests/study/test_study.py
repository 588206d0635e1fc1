import json
import re

import pytest

from reticent import StudyError
from reticent.cohort.assembly import read_cohort
from reticent.study.files import open_study
from reticent.study.keywords import EstimatorSettings, StudySettings, ValidationSettings
from reticent.study.schema import Study
from tests.support import ROOT, assert_holds


def opened(tmp_path, text, encoding="utf-8", **overrides):
    (tmp_path / "s.toml").write_text(text, encoding=encoding)
    return open_study(tmp_path / "s.toml", overrides)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_study_is_read_beside_its_data_and_flags_override_it(tmp_path, encoding):
    text = 'data = "a.csv"\npositive = 1\nseed = 3\ndrop = "x"\n[features.tau]\nunit = "µg/L"\n'
    study = opened(tmp_path, text, encoding, seed=4)
    assert (study.data, study.positive, study.seed) == (tmp_path / "a.csv", "1", 4)
    assert (study.drop, study.features["tau"].unit) == (("x",), "µg/L")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("target = outcome", "s.toml is not valid TOML: Invalid value (at line 1, column 10)."),
        ('traget = "x"', "s.toml is not valid. traget: no such setting."),
        ("threshold = 90", "threshold: Input should be less than or equal to 1."),
        ("[features.a]\nmin = 3\nmax = 1", "features.a: min is above max."),
        ('[features.a]\nmin = 3\ncategories = ["x"]', "a categorical feature has no min or max."),
        ('[features.a]\ntype = "text"', "features.a.type: Input should be 'numeric' or"),
        ("[classifiers.knn]", "classifiers: 'knn' is not one of 'nb', 'dt',"),
        ("[classifiers.lr]\nC = 0", "lr.C: Input should be greater than 0 (its settings: 'C')."),
        ('target = "y"\n[features.Y]', "Column 'y' is named more than once among target, id,"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(StudyError, match=re.escape(message)):
        opened(tmp_path, text)


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/fixtures/studies").iterdir()), ids=lambda p: p.name
)
def test_studies_of_every_release_still_open(path):
    study = open_study(path, {"data": ROOT / "examples/simulated-cohort.csv"})
    cohort = read_cohort(study)
    assert [column.name for column in cohort.columns] == list(study.features)
    assert cohort.classes == ("sMCI", "cMCI")
    then = json.loads((ROOT / "tests/fixtures/studies.json").read_text())[path.name]
    assert_holds(study.model_dump(mode="json"), then)


def test_the_typed_keywords_are_the_studys_keys():
    keys = set(Study.model_fields)
    assert set(StudySettings.__annotations__) == keys
    assert set(ValidationSettings.__annotations__) < keys
    assert set(EstimatorSettings.__annotations__) - keys == {"jobs"}
