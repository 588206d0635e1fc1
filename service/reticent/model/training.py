"""From a cohort and a study to a validated model."""

import platform
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from reticent.cohort.cohort import Cohort
from reticent.cohort.screening import screen
from reticent.cohort.study import Study, classifier_settings
from reticent.model.advice import highest_estimate, review
from reticent.model.crossfit import CrossFit
from reticent.model.facts import Facts
from reticent.model.parallel import Workers
from reticent.model.references import make_up_patients, observe
from reticent.model.rules import parse_rule
from reticent.model.trained import TrainedModel
from reticent.model.validation import validate

_LIBRARIES = ("reticent", "numpy", "scipy", "scikit-learn")


def train_model(cohort: Cohort, study: Study, workers: Workers) -> TrainedModel:
    candidates = parse_rule(study.rule)
    fits = CrossFit.run(cohort, study, candidates, workers)
    rule = fits.settle(candidates)
    calibration = fits.calibration(rule.pairs)
    threshold = rule.default_threshold if study.threshold is None else study.threshold
    positives = int(cohort.labels.sum())
    facts = Facts(
        # The folders above a table say who trained the model and where; the name is enough.
        study=study.model_copy(update={"data": study.data and Path(study.data.name)}),
        columns=cohort.columns,
        other_columns=cohort.other_columns,
        classes=cohort.classes,
        patients=len(set(cohort.patients.tolist())),
        rows=dict(zip(cohort.classes, (len(cohort.labels) - positives, positives), strict=True)),
        rule=rule,
        classifiers={n: classifier_settings(study, n).model_dump() for n in rule.classifiers},
        threshold=threshold,
        highest_estimate=highest_estimate(calibration),
        validation=validate(cohort, fits.trials(candidates), threshold),
        libraries={"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
    )
    model = TrainedModel(facts, fits.fit, calibration)
    findings = {
        "notices": (
            *cohort.notices,
            *screen(cohort),
            *review(facts.headline, facts.highest_estimate),
        ),
        "references": observe(model, make_up_patients(cohort, study.seed)),
    }
    return replace(model, facts=facts.model_copy(update=findings))
