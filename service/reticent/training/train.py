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
from reticent.messages import notice
from reticent.messages.validation import review
from reticent.metrics.answers import zones
from reticent.model.metadata import Metadata
from reticent.model.references import observe
from reticent.model.rules import Rule, parse_rule
from reticent.model.trained import TrainedModel
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.training.crossfit import decide_all
from reticent.training.cutoffs import as_flags, usual_targets
from reticent.training.diagnostics import informative_gaps, tied_risks
from reticent.training.examples import make_up_patients
from reticent.training.fit import FitResult, fit_model
from reticent.training.parallel import Workers
from reticent.training.validation import common_levels, differing_levels, validate

_LIBRARIES = ("reticent", "numpy", "scipy", "scikit-learn")


def train_model(
    cohort: Cohort, study: Study, workers: Workers, rule: Rule | None = None
) -> TrainedModel:
    """Fit, validate and describe a model of the study's rule, unless another ``rule`` is given."""
    result = fit_model(cohort, study, rule or parse_rule(study.rule), workers)
    model = TrainedModel(_metadata(cohort, study, result), result.predictor)
    notices = (
        *cohort.notices,
        *screen(cohort),
        *_sampling(result),
        *(result.shortfalls if result.rule.certificate else _review(cohort, model.metadata)),
        *informative_gaps(result),
        *tied_risks(result),
    )
    findings = {"notices": notices, "references": observe(model, make_up_patients(model, cohort))}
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


def _sampling(result: FitResult) -> Iterator[Notice]:
    for name, settings in result.settings.items():
        if result.fitted_rows > settings.get("max_rows", result.fitted_rows):
            yield notice.rows_sampled(name, settings["max_rows"], result.fitted_rows)


def _metadata(cohort: Cohort, study: Study, result: FitResult) -> Metadata:
    rule, thresholds, tested = result.rule, result.thresholds, result.tested
    if rule.certificate:
        highest = max(rule.certificate.highest(label) or 0.0 for label in (0, 1))
    else:
        highest = result.predictor.highest_estimate()
    unused = compress(cohort.columns, ~result.predictor.encoder.used)
    own = decide_all(result.fold_results, thresholds)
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
        classifiers=result.settings,
        thresholds=thresholds,
        highest_estimate=highest,
        validation=validate(tested, result.fold_results, common_levels(thresholds)),
        validation_by_class=validate(
            tested, result.fold_results, differing_levels(thresholds, rule)
        ),
        zones=zones(own.answered, own.positive, tested.labels, tested.patients),
        libraries={"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        fitted_on="" if cohort.keys is None else pack_keys(cohort.keys),
    )
