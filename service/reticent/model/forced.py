"""A model that answers every patient, learnt without the fits that only validation needs."""

import sys
from dataclasses import dataclass
from typing import Self

import numpy as np

from reticent.arrays import Floats
from reticent.cohort.cohort import Cohort
from reticent.cohort.study import Study
from reticent.model.calibration import Calibration, calibrator_keys
from reticent.model.crossfit import CrossFit, require_both_classes
from reticent.model.decision import Decisions, decide
from reticent.model.fit import Fit
from reticent.model.guards import Guards
from reticent.model.parallel import Workers
from reticent.model.rules import Rule
from reticent.model.splits import NOTHING, Splits
from reticent.model.training import learn
from reticent.uncertainty.dcp import Arctangent


@dataclass(frozen=True)
class Forced:
    """Favours the same class for each patient as the model that training would save."""

    fit: Fit
    calibration: Calibration
    rule: Rule

    @classmethod
    def learn(cls, cohort: Cohort, study: Study, rule: Rule) -> Self:
        here = Workers(jobs=1)
        if rule.certificate:  # which needs its trials
            learnt = learn(cohort, study, rule, here)
            return cls(learnt.fit, learnt.calibration, learnt.rule)
        if rule.measures_margins:  # which needs no calibration, so one fit is all
            fitted = cohort.take(Splits.draw(cohort, study, study.seed).fitting(NOTHING))
            require_both_classes(fitted.labels)
            arctangents = dict.fromkeys(calibrator_keys(rule.pairs), Arctangent())
            calibration = Calibration(rule.pairs, {**arctangents}, _unguarded(len(cohort.columns)))
            return cls(Fit.learn(fitted, study, rule), calibration, rule)
        fits = CrossFit.run(cohort, study, rule, here, validated=False)
        settled = fits.settle(rule)
        return cls(fits.fit, fits.calibration(settled.pairs), settled)

    def decide(self, values: Floats) -> Decisions:
        """Decide with no threshold. Each patient's class counts, whatever the reason says."""
        return decide(self.calibration.ballot(self.fit.measure(values)), self.rule, 0.0)


def _unguarded(width: int) -> Guards:
    nothing = np.zeros(width, dtype=bool)
    return Guards(np.full(2, np.inf), sys.maxsize, width, nothing, nothing)
