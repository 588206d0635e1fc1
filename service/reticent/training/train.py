"""From a cohort and a study to a validated model."""

import platform
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import compress
from pathlib import Path

from reticent.cohort.cohort import Cohort
from reticent.cohort.keys import pack_keys
from reticent.cohort.screening import screen
from reticent.messages.validation import review
from reticent.metrics.answers import zones
from reticent.model.metadata import Metadata
from reticent.model.references import observe
from reticent.model.rules import parse_rule
from reticent.model.trained import TrainedModel
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.training.crossfit import decide_all
from reticent.training.cutoffs import as_flags, usual_targets
from reticent.training.examples import make_up_patients
from reticent.training.fit import FitResult, fit_model
from reticent.training.parallel import Workers
from reticent.training.validation import common_levels, differing_levels, validate

_LIBRARIES = ("reticent", "numpy", "scipy", "scikit-learn")


def train_model(cohort: Cohort, study: Study, workers: Workers) -> TrainedModel:
    fit_result = fit_model(cohort, study, parse_rule(study.rule), workers)
    model = TrainedModel(_metadata(cohort, study, fit_result), fit_result.predictor)
    found = (
        fit_result.shortfalls if fit_result.rule.certificate else _review(cohort, model.metadata)
    )
    findings = {
        "notices": (*cohort.notices, *screen(cohort), *_sampling(fit_result), *found),
        "references": observe(model, make_up_patients(model, cohort)),
    }
    return replace(model, metadata=model.metadata.model_copy(update=findings))


def _review(cohort: Cohort, metadata: Metadata) -> Sequence[Notice]:
    """A model with a threshold for each class is judged by those alone."""
    # Guards leave a few patients without a held-out risk.
    flags = as_flags(usual_targets(*(0.95 * count for count in cohort.class_patients.values())))
    flags = flags if metadata.rule.blends else f"--rule blend {flags}"
    figures = metadata.headline[-1:] if metadata.thresholds.common is None else metadata.headline
    return review(
        figures, metadata.highest_estimate, None if all(metadata.study.targets) else flags
    )


def _sampling(fit_result: FitResult) -> Iterator[Notice]:
    for name, settings in fit_result.settings.items():
        if fit_result.fitted_rows > settings.get("max_rows", fit_result.fitted_rows):
            message = (
                f"{name} was fitted on a random sample of {settings['max_rows']:,} of the "
                f"{fit_result.fitted_rows:,} rows, in validation too. To use more, and wait longer, "
                f"raise max_rows in the study's [classifiers.{name}]."
            )
            yield Notice("rows_sampled", message)


def _metadata(cohort: Cohort, study: Study, fit_result: FitResult) -> Metadata:
    rule, thresholds, tested = fit_result.rule, fit_result.thresholds, fit_result.tested
    if rule.certificate:
        highest = max(rule.certificate.highest(label) or 0.0 for label in (0, 1))
    else:
        highest = fit_result.predictor.highest_estimate()
    unused = compress(cohort.columns, ~fit_result.predictor.encoder.used)
    own = decide_all(fit_result.fold_results, thresholds)
    return Metadata(
        # The folders above a table say who trained the model and where; the name is enough.
        study=study.model_copy(update={"data": study.data and Path(study.data.name)}),
        columns=cohort.columns,
        other_columns=cohort.other_columns,
        unused=tuple(column.name for column in unused if not column.required),
        classes=cohort.classes,
        flow=cohort.flow,
        patients=cohort.patient_count,
        rows=cohort.class_rows,
        rule=rule,
        classifiers=fit_result.settings,
        thresholds=thresholds,
        highest_estimate=highest,
        validation=validate(tested, fit_result.fold_results, common_levels(thresholds)),
        validation_by_class=validate(
            tested, fit_result.fold_results, differing_levels(thresholds, rule)
        ),
        zones=zones(own.answered, own.positive, tested.labels, tested.patients),
        libraries={"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        fitted_on="" if cohort.keys is None else pack_keys(cohort.keys),
    )
