"""Learning a predictor of any rule, with the trials that say how well it predicts."""

from dataclasses import dataclass, replace
from typing import Any

from reticent.cohort.cohort import Cohort
from reticent.cohort.notices import Notice
from reticent.cohort.study import Study, classifier_settings
from reticent.model.blend.members import Member
from reticent.model.blend.training import BlendFits, rule_of
from reticent.model.certified import Certifier, set_aside
from reticent.model.crossfit import CrossFit, Trial, decide_all
from reticent.model.cutoffs import choose_thresholds, stated_thresholds
from reticent.model.ensemble import Ensemble
from reticent.model.parallel import Workers
from reticent.model.predictor import Predictor
from reticent.model.refits import Transduction
from reticent.model.rules import Rule, in_framework
from reticent.model.splits import NOTHING
from reticent.model.thresholds import Thresholds
from reticent.model.tuning import with_settings


@dataclass(frozen=True)
class Learnt:
    predictor: Predictor
    rule: Rule
    """With the pairs that were chosen or kept, and the certificate."""
    thresholds: Thresholds
    settings: dict[str, dict[str, Any]]
    """What each classifier was fitted with, tuned settings included."""
    tested: Cohort
    trials: list[Trial]
    fitted_rows: int
    """How many rows the classifiers were offered."""
    shortfalls: tuple[Notice, ...] = ()


def learn(
    cohort: Cohort, study: Study, rule: Rule, workers: Workers, *, validated: bool = True
) -> Learnt:
    """Unless ``validated``, there are no trials where the predictor and thresholds need none."""
    rule = in_framework(rule, study.framework)
    stated = stated_thresholds(cohort, study, rule)
    if rule.certificate:
        return _learn_certified(cohort, study, rule, workers, stated)
    if rule.blends:
        return _learn_blend(cohort, study, rule, workers, stated, validated or any(study.targets))
    return _learn_ensemble(cohort, study, rule, workers, stated, validated)


def _learn_blend(
    cohort: Cohort, study: Study, rule: Rule, workers: Workers, stated: Thresholds, validated: bool
) -> Learnt:
    fits = BlendFits.run(cohort, study, rule, workers, validated=validated)
    blend, trials = fits.blend(), fits.trials(rule, workers) if validated else []
    if any(study.targets):
        risks = decide_all(trials, 0.0).risk[:, 0]
        stated = choose_thresholds(risks, cohort, study.targets, stated)
    settings = {name: _settings_of(name, fits.members) for name in blend.scorers}
    fitted = int(fits.splits.fitting(NOTHING).sum())
    return Learnt(blend, rule_of(blend, rule), stated, settings, cohort, trials, fitted)


def _settings_of(name: str, members: list[Member]) -> dict[str, Any]:
    own = [member.settings.model_dump() for member in members if member.classifier == name]
    return own[0] | ({"C": [settings["C"] for settings in own]} if len(own) > 1 else {})


def _learn_ensemble(
    cohort: Cohort, study: Study, rule: Rule, workers: Workers, stated: Thresholds, validated: bool
) -> Learnt:
    fits = CrossFit.run(cohort, study, rule, workers, validated=validated)
    settled, fit = fits.settle(rule), fits.fit
    if fit.transduction:  # refit only what the chosen pairs need
        training, tuned = fit.transduction.training, fit.transduction.study
        fit = replace(
            fit, transduction=Transduction.of(training.rows, training.labels, tuned, settled)
        )
    tuned = with_settings(study, fit.tuned)
    return Learnt(
        Ensemble(fit, fits.calibration(settled.pairs), settled.risk_pairs),
        settled,
        stated,
        {name: classifier_settings(tuned, name).model_dump() for name in settled.classifiers},
        cohort,
        fits.trials(rule) if validated else [],
        int(fits.splits.fitting(NOTHING).sum()),
    )


def _learn_certified(
    cohort: Cohort, study: Study, rule: Rule, workers: Workers, stated: Thresholds
) -> Learnt:
    training, aside = set_aside(cohort, study)
    base = learn(training, study, replace(rule, certificate=None), workers)
    unproved = replace(base.rule, certificate=rule.certificate)
    certifier = Certifier.plan(unproved, base.trials, training.labels, len(aside.labels), stated)
    ballot = base.predictor.ballot(aside.values)
    proved = certifier.certify(ballot, aside.labels)
    assert proved.certificate is not None
    shortfalls = certifier.shortfalls(proved.certificate, cohort.classes, stated, study)
    trials = certifier.trials(aside, ballot, study)
    return replace(base, rule=proved, tested=aside, trials=trials, shortfalls=tuple(shortfalls))
