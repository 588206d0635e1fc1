"""From a cohort and a study to a validated model."""

import platform
from dataclasses import replace
from importlib.metadata import version
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.cohort.cohort import Cohort
from reticent.cohort.keys import pack_keys
from reticent.metrics.answers import zones
from reticent.model.metadata import Metadata
from reticent.model.references import observe
from reticent.model.rules import Rule, parse_rule
from reticent.model.trained import TrainedModel
from reticent.schemas.features import Column
from reticent.study.schema import Study
from reticent.training.custom import custom_notices
from reticent.training.equations import fit_equations
from reticent.training.examples import make_up_patients
from reticent.training.fit import fit_horizons
from reticent.training.notices import sampling_notices, validation_notices
from reticent.training.parallel import Workers
from reticent.training.results import FitResult, decide_all
from reticent.training.thresholds.validation import (
    common_levels,
    differing_levels,
    lowest_refuted,
    validate,
)

_LIBRARIES = ("reticent", "numpy", "scipy", "scikit-learn")


def train_model(
    cohort: Cohort, study: Study, workers: Workers, rule: Rule | None = None
) -> TrainedModel:
    """Fit, validate and describe a model of the study's rule, unless another ``rule`` is given."""
    about_own = custom_notices(study, cohort)
    results = fit_horizons(cohort, study, rule or parse_rule(study.rule), workers)
    used = np.any([result.predictor.encoder.used for result in results], axis=0)
    of_table = (*cohort.notices, *about_own)
    described, patients = [], None
    for view, result in zip(cohort.by_horizon, results, strict=True):
        at_horizon = study.at(view.horizons[0]) if view.horizons else study
        model = TrainedModel(_metadata(view, at_horizon, result, used), result.predictor)
        notices = (
            *of_table,
            *view.censoring_notices,
            *sampling_notices(result),
            *validation_notices(view, model.metadata, result),
        )
        patients = patients or make_up_patients(model, view)
        findings = {
            "notices": notices,
            "references": observe(model, patients),
            "equations": fit_equations(view, at_horizon, result, workers),
        }
        described.append(model.metadata.model_copy(update=findings))
    metadata = described[0].model_copy(update={"others": tuple(described[1:])})
    return TrainedModel(metadata, results[0].predictor)


def _knowing_whole(column: Column, values: Floats) -> Column:
    """So that the page can refuse 1,1 where 11 was meant."""
    if column.type != "numeric" or column.whole is not None or (values % 1 > 0).any():
        return column
    return column.model_copy(update={"whole": True})


def validated(result: FitResult) -> dict[str, Any]:
    """The fields of a model's metadata that follow from its held-out results."""
    rule, thresholds, tested = result.rule, result.thresholds, result.tested
    folds, decided = result.fold_results, decide_all(result.fold_results, thresholds)
    common = validate(tested, folds, common_levels(thresholds))
    by_class = validate(tested, folds, differing_levels(thresholds, rule))
    if rule.policy.withholds:
        negative, positive = (lowest_refuted(common + by_class, name) for name in tested.classes)
        rule = replace(rule, withheld_from=(negative, positive))
    return {
        "rule": rule,
        "thresholds": thresholds,
        "highest_estimate": rule.policy.highest_estimate(result.predictor),
        "validation": common,
        "validation_by_class": by_class,
        "zones": zones(
            decided.answered, decided.positive, tested.labels, tested.patients, tested.weights
        ),
    }


def _metadata(cohort: Cohort, study: Study, result: FitResult, used: Bools) -> Metadata:
    unused = compress(cohort.columns, ~used)
    # A model names no folder of the machine that trained it. Its features hold the dictionary.
    without_paths = {"data": study.data and Path(study.data.name), "dictionary": None}
    return Metadata(
        study=study.model_copy(update=without_paths),
        columns=tuple(map(_knowing_whole, cohort.columns, cohort.values.T)),
        other_columns=cohort.other_columns,
        unused=tuple(column.name for column in unused if not column.required),
        classes=cohort.classes,
        flow=cohort.flow,
        patients=cohort.patient_count,
        rows=cohort.class_rows,
        classifiers=result.settings,
        **validated(result),
        libraries={"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        fitted_on="" if cohort.keys is None else pack_keys(cohort.keys, cohort.values),
        incidence=cohort.incidence,
        ranges={
            column.name: _usual_range(values[~np.isnan(values)])
            for column, values in zip(cohort.columns, cohort.values.T, strict=True)
            if column.type == "numeric"
        },
    )


def _usual_range(values: Floats) -> tuple[float, float]:
    """Of a number that is nearly always the same, such as a rare 1 among zeros, the whole range."""
    low, high = np.quantile(values.clip(-1e100, 1e100), [0.025, 0.975]) if len(values) else (0, 0)
    if low == high and len(values):
        low, high = values.min(), values.max()
    return float(f"{low:.4g}"), float(f"{high:.4g}")
