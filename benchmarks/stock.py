"""The rivals in the speed benchmark: a stock stack with the same 36 pairs, and an empty route."""

from typing import Any

import numpy as np
from crepes import ConformalClassifier
from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.calibration import CalibratedClassifierCV
from sklearn.impute import SimpleImputer
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from venn_abers import VennAbers

from reticent.arrays import Floats
from reticent.classifiers.logistic import logistic_regression
from reticent.cohort.simulation import MCI_STUDY, simulate_mci

_FOLDS = 3


class Patient(BaseModel):
    id: str | None = None
    features: dict[str, float | str | None]


class Asked(BaseModel):
    model: str
    threshold: float = 0.9
    patients: list[Patient]


class SixPairs:
    """One classifier with dpe, platt, isotonic, venn_abers, cp_fp and cp_pr."""

    def __init__(self, classifier: Any, rows: Floats, labels: Any) -> None:
        self.method = "decision_function" if isinstance(classifier, SVC) else "predict_proba"
        held_out = cross_val_predict(classifier, rows, labels, cv=_FOLDS, method=self.method)
        self.widest = np.abs(held_out).max()
        self.calibrated = [
            CalibratedClassifierCV(classifier, method=method, cv=_FOLDS).fit(rows, labels)
            for method in ("sigmoid", "isotonic")
        ]
        chances = self._chances(held_out)
        self.venn_abers = VennAbers()
        self.venn_abers.fit(chances, labels)
        self.conformal = ConformalClassifier().fit(1 - chances[np.arange(len(labels)), labels])
        self.classifier = classifier.fit(rows, labels)

    def _chances(self, scores: Floats) -> Floats:
        if scores.ndim == 2:
            return scores
        positive = (0.5 + scores / (2 * self.widest)).clip(0, 1)
        return np.column_stack([1 - positive, positive])

    def votes(self, rows: Floats) -> list[tuple[Any, Floats]]:
        chances = self._chances(getattr(self.classifier, self.method)(rows))
        others = [model.predict_proba(rows) for model in self.calibrated]
        others.append(self.venn_abers.predict_proba(chances)[0])
        p_values = self.conformal.predict_p(1 - chances, smoothing=False)
        forced, label = (1 + p_values.max(axis=1)) / 2, p_values.argmax(axis=1)
        return [
            *((p.argmax(axis=1), p.max(axis=1)) for p in (chances, *others)),
            (label, forced),
            (label, np.minimum(1 - p_values.min(axis=1), forced)),
        ]


def _matrix(patients: list[dict[str, Any]]) -> Floats:
    codes = {"female": 0, "male": 1}
    rows = [[codes.get(p.get(name), p.get(name)) for name in MCI_STUDY.features] for p in patients]
    return np.array(rows, dtype=float)


def stock_app() -> FastAPI:
    records = simulate_mci().records
    labels = np.array([record["outcome"] == "cMCI" for record in records], dtype=int)
    prepare = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    rows = prepare.fit_transform(_matrix(records))
    classifiers = (
        GaussianNB(),
        DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, ccp_alpha=0.01),
        logistic_regression(1e4).set_params(max_iter=100),
        SVC(kernel="poly", degree=2, coef0=1),
        SVC(),
        MLPClassifier(11, "logistic", solver="lbfgs"),
    )
    sixes = [SixPairs(classifier, rows, labels) for classifier in classifiers]
    app = FastAPI()

    @app.post("/predict")
    def predict(asked: Asked) -> dict[str, Any]:
        new = prepare.transform(_matrix([patient.features for patient in asked.patients]))
        classes, estimates = np.array([vote for six in sixes for vote in six.votes(new)]).swapaxes(
            0, 1
        )
        answers = [
            {
                "id": patient.id,
                "predicted_class": ("sMCI", "cMCI")[int(classes[pair, row])]
                if estimates[pair, row] >= asked.threshold
                else "unpredictable",
                "uncertainty_estimate": float(estimates[pair, row]),
                "source": int(pair),
            }
            for row, (patient, pair) in enumerate(
                zip(asked.patients, estimates.argmax(axis=0), strict=True)
            )
        ]
        return {"predictions": answers}

    return app


def empty_app() -> FastAPI:
    app = FastAPI()

    @app.post("/predict")
    async def parse(asked: Asked) -> dict[str, int]:
        return {"patients": len(asked.patients)}

    return app
