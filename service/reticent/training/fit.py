"""Fitting a predictor of any rule, with the held-out results that say how well it predicts."""

from dataclasses import dataclass, replace
from typing import Any

from reticent.arrays import Floats
from reticent.cohort.cohort import Cohort
from reticent.model.decision import decide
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
from reticent.training.cutoffs import Targets, choose_thresholds, stated_thresholds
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
    final_risks: Floats | None = None
    """The predictor's own risks for the tested rows, if cut-offs were chosen."""


def fit_model(
    cohort: Cohort, study: Study, rule: Rule, workers: Workers, *, validated: bool = True
) -> FitResult:
    """Unless ``validated``, no fold is tested where the predictor and thresholds do not need it."""
    rule = in_framework(rule, study.framework)
    stated = stated_thresholds(cohort, study, rule)
    if rule.certificate:
        return _fit_certified(cohort, study, rule, workers, stated)
    if rule.blends:
        return _fit_blend(cohort, study, rule, workers, stated, validated or any(study.targets))
    return _fit_ensemble(cohort, study, rule, workers, stated, validated)


def _fit_blend(
    cohort: Cohort, study: Study, rule: Rule, workers: Workers, stated: Thresholds, validated: bool
) -> FitResult:
    fits = BlendFits.run(cohort, study, rule, workers, validated=validated)
    blend, folds = fits.blend(), fits.fold_results(rule, workers) if validated else []
    settings = {name: _settings_of(name, fits.members) for name in blend.scorers}
    fitted = int(fits.splits.fitting(NOTHING).sum())
    result = FitResult(blend, rule_of(blend, rule), stated, settings, cohort, folds, fitted)
    return with_cutoffs(result, study.targets, stated) if any(study.targets) else result


def with_cutoffs(result: FitResult, targets: Targets, stated: Thresholds) -> FitResult:
    """Choose cut-offs on the held-out risks, and make them hold for the final blend's too.

    With a few yes-or-no features, many patients are alike. The folds scatter their risks, and a
    cut-off may fall inside the scatter, but the final blend puts them all on one side of it.
    """
    final = decide(result.predictor.predict_raw(result.tested.values), result.rule, 0.0)
    risks = [decide_all(result.fold_results, 0.0).risk[:, 0], final.risk[:, 0]]
    thresholds = choose_thresholds(risks, result.tested, targets, stated)
    return replace(result, thresholds=thresholds, final_risks=risks[1])


def _settings_of(name: str, members: list[Member]) -> dict[str, Any]:
    own = [member.settings.model_dump() for member in members if member.classifier == name]
    return own[0] | ({"C": [settings["C"] for settings in own]} if len(own) > 1 else {})


def _fit_ensemble(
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


def _fit_certified(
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
