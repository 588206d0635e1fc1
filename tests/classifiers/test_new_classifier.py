"""A classifier that is defined here, and nowhere else, is trained, saved and served."""

from dataclasses import dataclass

import numpy as np
import pytest
from pydantic import Field

import reticent
from reticent.arrays import Floats, sigmoid
from reticent.classifiers import CLASSIFIERS, REGISTRY, Classifier, register
from reticent.errors import ModelError, StudyError
from reticent.uncertainty import Scores
from tests.support import QUICK_FITS, features_of, in_process, make_records, train

PATIENTS = [features_of(record) for record in make_records(10, seed=1)]


@dataclass(frozen=True)
class Discriminant:
    direction: Floats
    offset: float

    @classmethod
    def from_estimator(cls, estimator):
        return cls(estimator.coef_[0], float(estimator.intercept_[0]))

    def margins(self, rows):
        return np.vecdot(rows, self.direction) + self.offset

    def score(self, rows):
        return Scores(sigmoid(self.margins(rows)))


class Lda(Classifier):
    name, label, phrase = "lda", "Linear discriminant", "linear discriminant analysis"
    scorer = Discriminant
    prior = 100.0

    shrinkage: float = Field(default=0.1, ge=0, le=1)

    @classmethod
    def variants(cls, rows):
        return [{"shrinkage": 0.2}]

    def estimator(self, rows, seed):
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        return LinearDiscriminantAnalysis(solver="lsqr", shrinkage=self.shrinkage)


@pytest.fixture(autouse=True)
def registered():
    register(Lda)
    yield
    REGISTRY.pop("lda", None)
    CLASSIFIERS.pop("lda", None)


@pytest.mark.parametrize(("rule", "method"), [("lda:venn_abers", "venn_abers"), ("blend", "platt")])
def test_it_trains_saves_loads_and_serves(tmp_path, rule, method):
    model = train(make_records(120), rule=rule, threshold=0.6, **QUICK_FITS)
    model.save(tmp_path / "models/toy")
    expected = model.predict(PATIENTS)
    assert reticent.load(tmp_path / "models/toy").predict(PATIENTS) == expected

    with in_process(tmp_path) as client:
        patients = [{"id": str(n), "features": each} for n, each in enumerate(PATIENTS)]
        reply = client.post("/predict", json={"model": "toy", "patients": patients}).json()
        labels = client.get("/models/toy").json()["names"]["pairs"]
    served = reply["predictions"]
    assert [p["uncertainty_estimate"] for p in served] == [p.uncertainty_estimate for p in expected]
    assert {"classifier": "lda", "method": method} in [p["source"] for p in served]
    assert labels[f"lda:{method}"].startswith("Linear discriminant, ")


def test_a_study_checks_its_settings():
    with pytest.raises(StudyError, match="shrinkage"):
        train(make_records(60), rule="lda:platt", classifiers={"lda": {"shrinkage": 2}})


def test_its_model_is_refused_where_it_is_not_registered(tmp_path):
    train(make_records(60), rule="lda:platt").save(tmp_path / "toy")
    del REGISTRY["lda"], CLASSIFIERS["lda"]
    with pytest.raises(ModelError, match=r"needs the classifier .lda., which is not installed"):
        reticent.load(tmp_path / "toy")
