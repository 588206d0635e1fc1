"""The findings of a test of one trained model on other patients."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from reticent.classifiers.cox import COX
from reticent.cohort.cohort import Cohort
from reticent.cohort.labelling.classes import LEAST_PATIENTS_PER_CLASS
from reticent.evaluation.findings import Findings
from reticent.evaluation.measures.baseline import Contrast, contrast_with_model
from reticent.evaluation.measures.comparators import RIDGE, cox_risks, cross_validated, ridge_risks
from reticent.evaluation.measures.differences import (
    site_remarks,
)
from reticent.evaluation.measures.performance import HeldOut
from reticent.evaluation.measures.risks import risks_of
from reticent.evaluation.verdicts.levels import judge_fitted
from reticent.evaluation.verdicts.risk_verdict import risk_findings
from reticent.model.trained import TrainedModel
from reticent.schemas.thresholds import Thresholds
from reticent.study.schema import Study
from reticent.training.crossfit import FoldResult

ENOUGH_OF_A_CLASS = 100
"""Patients; the usual floor for testing a model."""


@dataclass(frozen=True)
class ModelFindings(Findings):
    model: TrainedModel
    name: str | None
    version: str | None
    """A model that was never saved has neither."""

    @cached_property
    def contrast(self) -> Contrast:
        return contrast_with_model(self.model, self.cohort)

    @property
    def limits(self) -> list[str]:
        found = site_remarks(self.risks.assessment, self.model.predictor.encoder, self.cohort)
        if 0 < min(self.cohort.class_patients.values()) < ENOUGH_OF_A_CLASS:
            found.append(
                f"A class has fewer than {ENOUGH_OF_A_CLASS} patients, so the intervals are wide."
            )
        return found


def model_findings(
    model: TrainedModel,
    cohort: Cohort,
    study: Study,
    thresholds: Thresholds,
    name: str | None = None,
    version: str | None = None,
) -> ModelFindings:
    """Test a model as it is. Nothing is refitted or recalibrated."""
    metadata, rule = model.metadata, model.metadata.rule
    rows = np.arange(len(cohort.labels))
    fold_result = FoldResult(rows, model.predict_raw(cohort.values), rule, thresholds)
    held_out = HeldOut(cohort, {rule.name: [fold_result]}, study.seed)
    targets = metadata.study.targets if thresholds == metadata.thresholds else (None, None)
    results, verdict, zones = judge_fitted(held_out, rule, thresholds, targets)
    given, cox = {rule.name: risks_of(held_out, rule.name)}, None
    if rule.risk_pairs and min(cohort.class_patients.values()) >= LEAST_PATIENTS_PER_CLASS:
        given[RIDGE] = cross_validated(partial(ridge_risks, seed=study.seed), cohort, study.seed)
        if cohort.outcome.dates_events:
            cox = cross_validated(cox_risks, cohort, study.seed)
            given[COX] = cox[:, 0]
    rival = "A tuned ridge regression, cross-validated on these patients,"
    risks = risk_findings(held_out, given, rival=rival, cox=cox)
    return ModelFindings(
        held_out, results, verdict, zones, risks, study, cohort.notices, model, name, version
    )
