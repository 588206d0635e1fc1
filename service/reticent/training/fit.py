"""Learning a predictor of any rule, with the trials that say how well it predicts."""

from dataclasses import dataclass, replace
from typing import Any

from reticent.cohort.cohort import Cohort
from reticent.model.ensemble.model import Ensemble
from reticent.model.ensemble.refits import Transduction
from reticent.model.predictor import Predictor
from reticent.model.rules import Rule, in_framework
from reticent.schemas.notices import Notice
from reticent.schemas.thresholds import Thresholds
from reticent.study.schema import Study, classifier_settings
from reticent.training.blend.crossfit import BlendFits, rule_of
from reticent.training.blend.members import Member
from reticent.training.certification import Certifier, set_aside
from reticent.training.crossfit import CrossFit, FoldResult, decide_all
from reticent.training.cutoffs import choose_thresholds, stated_thresholds
from reticent.training.parallel import Workers
from reticent.training.splits import NOTHING
from reticent.training.tuning import with_settings


@dataclass(frozen=True)
class FitResult:
    predictor: Predictor
    rule: Rule
    """With the pairs that were chosen or kept, and the certificate."""
    thresholds: Thresholds
    settings: dict[str, dict[str, Any]]
    """What each classifier was fitted with, tuned settings included."""
    tested: Cohort
    fold_results: list[FoldResult]
    fitted_rows: int
    """How many rows the classifiers were offered."""
    shortfalls: tuple[Notice, ...] = ()


def fit_model(
    cohort: Cohort, study: Study, rule: Rule, workers: Workers, *, validated: bool = True
) -> FitResult:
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
) -> FitResult:
    fits = BlendFits.run(cohort, study, rule, workers, validated=validated)
    blend, fold_results = fits.blend(), fits.fold_results(rule, workers) if validated else []
    if any(study.targets):
        risks = decide_all(fold_results, 0.0).risk[:, 0]
        stated = choose_thresholds(risks, cohort, study.targets, stated)
    settings = {name: _settings_of(name, fits.members) for name in blend.scorers}
    fitted = int(fits.splits.fitting(NOTHING).sum())
    return FitResult(blend, rule_of(blend, rule), stated, settings, cohort, fold_results, fitted)


def _settings_of(name: str, members: list[Member]) -> dict[str, Any]:
    own = [member.settings.model_dump() for member in members if member.classifier == name]
    return own[0] | ({"C": [settings["C"] for settings in own]} if len(own) > 1 else {})


def _learn_ensemble(
    cohort: Cohort, study: Study, rule: Rule, workers: Workers, stated: Thresholds, validated: bool
) -> FitResult:
    fits = CrossFit.run(cohort, study, rule, workers, validated=validated)
    settled, fit = fits.settle(rule), fits.fit
    if fit.transduction:  # refit only what the chosen pairs need
        training, tuned = fit.transduction.training, fit.transduction.study
        fit = replace(
            fit, transduction=Transduction.of(training.rows, training.labels, tuned, settled)
        )
    tuned = with_settings(study, fit.tuned)
    return FitResult(
        Ensemble(fit, fits.calibration(settled.pairs), settled.risk_pairs),
        settled,
        stated,
        {name: classifier_settings(tuned, name).model_dump() for name in settled.classifiers},
        cohort,
        fits.fold_results(rule) if validated else [],
        int(fits.splits.fitting(NOTHING).sum()),
    )


def _learn_certified(
    cohort: Cohort, study: Study, rule: Rule, workers: Workers, stated: Thresholds
) -> FitResult:
    training, aside = set_aside(cohort, study)
    base = fit_model(training, study, replace(rule, certificate=None), workers)
    unproved = replace(base.rule, certificate=rule.certificate)
    certifier = Certifier.plan(
        unproved, base.fold_results, training.labels, len(aside.labels), stated
    )
    raw = base.predictor.predict_raw(aside.values)
    proved = certifier.certify(raw, aside.labels)
    assert proved.certificate is not None
    shortfalls = certifier.shortfalls(proved.certificate, cohort.classes, stated, study)
    fold_results = certifier.fold_results(aside, raw, study)
    return replace(
        base, rule=proved, tested=aside, fold_results=fold_results, shortfalls=tuple(shortfalls)
    )
