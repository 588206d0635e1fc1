"""The findings of a test of one trained model on other patients."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from reticent.classifiers.cox import COX
from reticent.cohort.cohort import Cohort
from reticent.cohort.labelling.classes import LEAST_PATIENTS_PER_CLASS
from reticent.evaluation.findings import Findings
from reticent.evaluation.measures.baseline import Contrast, contrast_with_model, describe_cohort
from reticent.evaluation.measures.comparators import RIDGE, cox_risks, cross_validated, ridge_risks
from reticent.evaluation.measures.differences import (
    absent_classes,
    feature_shifts,
    reversed_ranking,
)
from reticent.evaluation.measures.horizons import competing_risks, further_horizons
from reticent.evaluation.measures.performance import HeldOut
from reticent.evaluation.measures.risks import assess_risks, risks_of
from reticent.evaluation.verdicts.groups import measure_subgroups
from reticent.evaluation.verdicts.levels import judge_fitted, results_at
from reticent.evaluation.verdicts.risk_verdict import judge_risks
from reticent.model.trained import TrainedModel
from reticent.schemas.thresholds import Thresholds
from reticent.study.schema import Study
from reticent.training.crossfit import FoldResult

ENOUGH_OF_A_CLASS = 100
"""Patients; the usual floor for testing a model."""


@dataclass(frozen=True)
class ModelFindings(Findings):
    model: TrainedModel
    contrast: Contrast
    name: str | None
    version: str | None
    """A model that was never saved has neither."""

    @property
    def limits(self) -> list[str]:
        cohort = self.cohort
        few = [f"A class has fewer than {ENOUGH_OF_A_CLASS} patients, so the intervals are wide."]
        enough = min(cohort.class_patients.values()) >= ENOUGH_OF_A_CLASS
        return [
            *reversed_ranking(self.risks, cohort),
            *feature_shifts(self.model.predictor.encoder, cohort),
            *(absent_classes(cohort) or ([] if enough else few)),
        ]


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
    verdict, zones = judge_fitted(held_out, rule, thresholds, targets)
    given, cox = {rule.name: risks_of(held_out, rule.name)}, None
    if rule.risk_pairs and min(cohort.class_patients.values()) >= LEAST_PATIENTS_PER_CLASS:
        given[RIDGE] = cross_validated(partial(ridge_risks, seed=study.seed), cohort, study.seed)
        if cohort.outcome.dates_events:
            cox = cross_validated(cox_risks, cohort, study.seed)
            given[COX] = cox[:, 0]
    risks = assess_risks(held_out, given, competing_risks(held_out, rule.name))
    further = further_horizons(held_out, rule.name, cox)
    rival = "A tuned ridge regression, cross-validated on these patients,"
    return ModelFindings(
        study=study,
        held_out=held_out,
        results=results_at(held_out, rule, thresholds),
        verdict=verdict,
        notices=cohort.notices,
        baseline=describe_cohort(cohort, study.seed),
        risks=risks,
        risk_verdict=judge_risks(risks, rival, further) if risks else None,
        zones=zones,
        subgroups=measure_subgroups(held_out, verdict.featured, given[rule.name]),
        further=further,
        model=model,
        contrast=contrast_with_model(model, cohort),
        name=name,
        version=version,
    )
