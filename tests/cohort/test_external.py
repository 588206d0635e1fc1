import pytest

from reticent.cohort.assembly import read_cohort
from reticent.cohort.external import label_external, site_study
from reticent.errors import ReticentError
from reticent.study.schema import make_study
from tests.support import make_records, write_csv

RECORDS = make_records(40)


@pytest.fixture
def read(tmp_path):
    home = write_csv(tmp_path / "home.csv", RECORDS)
    study = make_study({"data": home, "target": "outcome", "id": "id", "missing": [-1]})
    trained = read_cohort(study)

    def read(records, positive=None, **flags):
        path = write_csv(tmp_path / "site.csv", records)
        own = site_study(study, path, flags)
        return label_external(path, own, trained.columns, trained.classes, positive=positive).cohort

    return read


def test_a_feature_cannot_be_the_outcome(read):
    with pytest.raises(ReticentError, match="is a feature of the model"):
        read(RECORDS, "male", target="SEX")


def test_swapping_the_models_classes_is_pointed_out(read):
    assert read(RECORDS, "converter").notices == ()
    assert [notice.code for notice in read(RECORDS, "Stable").notices] == ["classes_swapped"]


def test_a_third_class_is_located_and_can_be_declared_unknown(read):
    records = [
        r | {"outcome": {5: "died", 7: -1}.get(n, r["outcome"])} for n, r in enumerate(RECORDS)
    ]
    with pytest.raises(ReticentError, match=r"3 different values\. The rarest is in row 7\."):
        read(records)
    assert len(read(records, missing=["died"]).labels) == 38
