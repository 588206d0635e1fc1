"""A model that answers every patient, learnt without the fits that only validation needs."""

import sys
from dataclasses import dataclass
from typing import Self

import numpy as np

from reticent.arrays import Floats
from reticent.cohort.cohort import Cohort
from reticent.model.decision import Decisions, decide
from reticent.model.guards import Guards
from reticent.model.predictor import Predictor
from reticent.model.rules import Rule
from reticent.model.voting.calibration import Calibration, calibrator_keys
from reticent.model.voting.model import Ensemble
from reticent.study.schema import Study
from reticent.training.fit import fit_model
from reticent.training.parallel import Workers
from reticent.training.splits import NOTHING, Splits, require_both_classes
from reticent.training.voting.crossfit import fit_classifiers
from reticent.uncertainty.uncalibrated import Arctangent


@dataclass(frozen=True)
class Forced:
    """Favours the same class for each patient as the model that training would save."""

    predictor: Predictor
    rule: Rule

    @classmethod
    def fit(cls, cohort: Cohort, study: Study, rule: Rule) -> Self:
        if rule.measures_margins:  # which needs no calibration, so one fit is all
            fitted = cohort.take(Splits.draw(cohort, study, study.seed).fitting(NOTHING))
            require_both_classes(fitted.labels[fitted.known])
            arctangents = dict.fromkeys(calibrator_keys(rule.pairs), Arctangent())
            nothing = np.zeros(len(cohort.columns), dtype=bool)
            unguarded = Guards(np.full(2, np.inf), sys.maxsize, len(nothing), nothing, nothing)
            calibration = Calibration(rule.pairs, {**arctangents}, unguarded)
            return cls(Ensemble(fit_classifiers(fitted, study, rule), calibration, ()), rule)
        fit_result = fit_model(
            cohort, study.without_targets(), rule, Workers(jobs=1), validated=False
        )
        return cls(fit_result.predictor, fit_result.rule)

    def decide(self, values: Floats) -> Decisions:
        """Decide with no threshold. Each patient's class counts, whatever the reason says."""
        return decide(self.predictor.predict_raw(values), self.rule, 0.0)
