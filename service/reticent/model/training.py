"""From a cohort and a study to a validated model."""

import platform
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import compress
from pathlib import Path

from reticent.cohort.cohort import Cohort
from reticent.cohort.keys import pack_keys
from reticent.cohort.notices import Notice
from reticent.cohort.screening import screen
from reticent.cohort.study import Study
from reticent.model.advice import review
from reticent.model.crossfit import decide_all
from reticent.model.cutoffs import as_flags, usual_targets
from reticent.model.examples import make_up_patients
from reticent.model.facts import Facts
from reticent.model.learning import Learnt, learn
from reticent.model.parallel import Workers
from reticent.model.references import observe
from reticent.model.rules import parse_rule
from reticent.model.trained import TrainedModel
from reticent.model.validation import common_levels, differing_levels, validate, zones

_LIBRARIES = ("reticent", "numpy", "scipy", "scikit-learn")


def train_model(cohort: Cohort, study: Study, workers: Workers) -> TrainedModel:
    learnt = learn(cohort, study, parse_rule(study.rule), workers)
    model = TrainedModel(_facts(cohort, study, learnt), learnt.predictor)
    found = learnt.shortfalls if learnt.rule.certificate else _review(cohort, model.facts)
    findings = {
        "notices": (*cohort.notices, *screen(cohort), *_sampling(learnt), *found),
        "references": observe(model, make_up_patients(model, cohort)),
    }
    return replace(model, facts=model.facts.model_copy(update=findings))


def _review(cohort: Cohort, facts: Facts) -> Sequence[Notice]:
    """A model with a threshold for each class is judged by those alone."""
    # Guards leave a few patients without a held-out risk.
    flags = as_flags(usual_targets(*(0.95 * count for count in cohort.class_patients.values())))
    flags = flags if facts.rule.blends else f"--rule blend {flags}"
    figures = facts.headline[-1:] if facts.thresholds.common is None else facts.headline
    return review(figures, facts.highest_estimate, None if all(facts.study.targets) else flags)


def _sampling(learnt: Learnt) -> Iterator[Notice]:
    for name, settings in learnt.settings.items():
        if learnt.fitted_rows > settings.get("max_rows", learnt.fitted_rows):
            message = (
                f"{name} was fitted on a random sample of {settings['max_rows']:,} of the "
                f"{learnt.fitted_rows:,} rows, in validation too. To use more, and wait longer, "
                f"raise max_rows in the study's [classifiers.{name}]."
            )
            yield Notice("rows_sampled", message)


def _facts(cohort: Cohort, study: Study, learnt: Learnt) -> Facts:
    rule, thresholds, tested = learnt.rule, learnt.thresholds, learnt.tested
    if rule.certificate:
        highest = max(rule.certificate.highest(label) or 0.0 for label in (0, 1))
    else:
        highest = learnt.predictor.highest_estimate()
    unused = compress(cohort.columns, ~learnt.predictor.encoder.used)
    own = decide_all(learnt.trials, thresholds)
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
        classifiers=learnt.settings,
        thresholds=thresholds,
        highest_estimate=highest,
        validation=validate(tested, learnt.trials, common_levels(thresholds)),
        validation_by_class=validate(tested, learnt.trials, differing_levels(thresholds, rule)),
        zones=zones(own.answered, own.positive, tested.labels, tested.patients),
        libraries={"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        fitted_on="" if cohort.keys is None else pack_keys(cohort.keys),
    )
