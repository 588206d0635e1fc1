"""From a cohort and a study to a validated model."""

import platform
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import compress
from pathlib import Path

from reticent.classifiers.svm import Svm
from reticent.cohort.cohort import Cohort
from reticent.cohort.keys import pack_keys
from reticent.cohort.notices import Notice
from reticent.cohort.screening import screen
from reticent.cohort.study import Study, classifier_settings
from reticent.model.advice import highest_estimate, review
from reticent.model.calibration import Calibration
from reticent.model.certified import Certifier, set_aside
from reticent.model.crossfit import CrossFit, Trial
from reticent.model.facts import Facts
from reticent.model.fit import Fit
from reticent.model.parallel import Workers
from reticent.model.references import make_up_patients, observe
from reticent.model.refits import Transduction
from reticent.model.rules import Rule, parse_rule
from reticent.model.splits import NOTHING
from reticent.model.trained import TrainedModel
from reticent.model.tuning import with_settings
from reticent.model.validation import validate

_LIBRARIES = ("reticent", "numpy", "scipy", "scikit-learn")


@dataclass(frozen=True)
class Learnt:
    """What predicts, and the trials that say how well."""

    fit: Fit
    calibration: Calibration
    rule: Rule
    tested: Cohort
    trials: list[Trial]
    fitted_rows: int
    """How many rows the classifiers were offered."""
    shortfalls: tuple[Notice, ...] = ()


def default_threshold(study: Study, rule: Rule) -> float:
    return rule.default_threshold if study.threshold is None else study.threshold


def learn(cohort: Cohort, study: Study, candidates: Rule, workers: Workers) -> Learnt:
    if candidates.certificate:
        return _learn_certified(cohort, study, candidates, workers)
    fits = CrossFit.run(cohort, study, candidates, workers)
    rule, fit = fits.settle(candidates), fits.fit
    if fit.transduction:  # refit only what the chosen pairs need
        training, tuned = fit.transduction.training, fit.transduction.study
        fit = replace(
            fit, transduction=Transduction.of(training.rows, training.labels, tuned, rule)
        )
    fitted = int(fits.splits.fitting(NOTHING).sum())
    return Learnt(fit, fits.calibration(rule.pairs), rule, cohort, fits.trials(candidates), fitted)


def _learn_certified(cohort: Cohort, study: Study, candidates: Rule, workers: Workers) -> Learnt:
    training, aside = set_aside(cohort, study)
    base = learn(training, study, replace(candidates, certificate=None), workers)
    threshold = default_threshold(study, candidates)
    certifier = Certifier.plan(
        candidates, base.trials, training.labels, len(aside.labels), threshold
    )
    ballot = base.calibration.ballot(base.fit.measure(aside.values))
    rule = certifier.certify(ballot, aside.labels)
    assert rule.certificate is not None
    usual = sorted({*rule.usual_thresholds, threshold})
    shortfalls = certifier.shortfalls(rule.certificate, cohort.classes, usual, study)
    trials = certifier.trials(aside, ballot, study)
    return replace(base, rule=rule, tested=aside, trials=trials, shortfalls=tuple(shortfalls))


def train_model(cohort: Cohort, study: Study, workers: Workers) -> TrainedModel:
    learnt = learn(cohort, study, parse_rule(study.rule), workers)
    model = TrainedModel(_facts(cohort, study, learnt), learnt.fit, learnt.calibration)
    facts = model.facts
    found = (
        learnt.shortfalls
        if facts.rule.certificate
        else review(facts.headline, facts.highest_estimate)
    )
    findings = {
        "notices": (*cohort.notices, *screen(cohort), *_sampling(study, learnt), *found),
        "references": observe(model, make_up_patients(cohort, study.seed)),
    }
    return replace(model, facts=facts.model_copy(update=findings))


def _sampling(study: Study, learnt: Learnt) -> Iterator[Notice]:
    for name in learnt.rule.classifiers:
        svm = classifier_settings(study, name)
        if isinstance(svm, Svm) and learnt.fitted_rows > svm.max_rows:
            message = (
                f"{name} was fitted on a random sample of {svm.max_rows:,} of the "
                f"{learnt.fitted_rows:,} rows, in validation too. To use more, and wait longer, "
                f"raise max_rows in the study's [classifiers.{name}]."
            )
            yield Notice("rows_sampled", message)


def _facts(cohort: Cohort, study: Study, learnt: Learnt) -> Facts:
    rule, threshold = learnt.rule, default_threshold(study, learnt.rule)
    if rule.certificate:
        highest = max(rule.certificate.highest(label) or 0.0 for label in (0, 1))
    else:
        highest = highest_estimate(learnt.fit, learnt.calibration)
    unused = compress(cohort.columns, ~learnt.fit.encoder.used)
    tuned = with_settings(study, learnt.fit.tuned)
    return Facts(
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
        classifiers={n: classifier_settings(tuned, n).model_dump() for n in rule.classifiers},
        threshold=threshold,
        highest_estimate=highest,
        validation=validate(learnt.tested, learnt.trials, threshold),
        libraries={"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        fitted_on="" if cohort.keys is None else pack_keys(cohort.keys),
    )
