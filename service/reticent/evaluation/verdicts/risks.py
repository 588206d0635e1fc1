"""What the risks are worth, in plain words: discrimination, calibration and net benefit."""

from dataclasses import dataclass

import numpy as np

from reticent.arrays import Floats, Ints
from reticent.classifiers.cox import COX
from reticent.classifiers.custom import EQUATION, SCORE
from reticent.cohort.cohort import Cohort
from reticent.evaluation.measures.calibration_curve import CalibrationCurve, calibration_curve
from reticent.evaluation.measures.comparators import RIDGE
from reticent.evaluation.measures.performance import HeldOut
from reticent.evaluation.measures.resampling import Estimate
from reticent.evaluation.measures.risks import (
    DECISION_THRESHOLDS,
    ByHorizon,
    RiskAssessment,
    RiskQuality,
    assess_other_horizons,
    assess_risks,
    curves_of,
    risks_of,
)
from reticent.wording.numbers import span_of

_GRADES = ((0.9, "very well"), (0.8, "well"), (0.7, "moderately well"), (0.0, "weakly"))
# However many patients make them significant, smaller faults than these change few decisions.
_SLOPES, _INTERCEPTS, _RATIOS = (0.9, 1.1), (-0.1, 0.1), (0.85, 1.15)
# Agreement is shown only if the intervals rule out grosser faults: odds that are off by half.
AGREEING_SLOPES, _AGREEING_INTERCEPTS = (2 / 3, 1.5), (-0.4, 0.4)
_EXISTING = {
    SCORE: "The existing score alone, calibrated in the same folds,",
    EQUATION: "The equation as it was published",
}
_LEAST_LEFT_OUT = 0.005  # less would be printed as 0%
_LEAST_BENEFIT = 0.01  # as a share of the prevalence, which is the most that there can be


@dataclass(frozen=True)
class RiskVerdict:
    discriminates: bool
    calibrated: bool
    headline: str
    findings: list[str]


@dataclass(frozen=True)
class RiskFindings:
    rule: str
    values: Floats
    """(n,) The judged rule's risks, NaN where it gives none."""
    assessment: RiskAssessment | None
    """At the default horizon."""
    other_horizons: ByHorizon
    verdict: RiskVerdict | None
    calibration: dict[float | None, dict[str, CalibrationCurve]]
    """By horizon and then by model, the smooth curves that there are outcomes enough for."""


def risk_findings(
    held_out: HeldOut,
    given: dict[str, Floats],
    *,
    rival: str = "A tuned ridge regression",
    over_time: str | None = None,
    cox: Floats | None = None,
) -> RiskFindings:
    """Judge the first of the ``given`` risks, and at other horizons those of ``over_time``."""
    rule = next(iter(given))
    curves = curves_of(held_out, rule)
    found = assess_risks(held_out, given, None if curves is None else curves[:, 0, 1])
    others = assess_other_horizons(held_out, over_time or rule, cox)
    cohort = held_out.cohort
    verdict = judge_risks(found, rival, others, weighted_for(cohort)) if found else None
    smooth = {}
    if found:
        judged = ~np.isnan(np.sum(list(given.values()), axis=0))
        smooth[found.horizon] = _smooth(found, cohort.patients[judged])
    for years, other in others.items():
        if isinstance(other, RiskAssessment):
            judged = ~np.isnan(risks_of(held_out, over_time or rule))
            smooth[years] = _smooth(other, cohort.patients[judged])
    return RiskFindings(rule, given[rule], found, others, verdict, smooth)


def _smooth(found: RiskAssessment, patients: Ints) -> dict[str, CalibrationCurve]:
    return {
        name: curve
        for name, quality in found.models.items()
        if (curve := calibration_curve(quality.risks, found.labels, found.weights, patients))
    }


def weighted_for(cohort: Cohort) -> str:
    """What the cohort's weights allow for, or nothing. A row may be censored at a later horizon."""
    censored = not all(each.known.all() for each in cohort.by_horizon)
    kinds = {"sampling": cohort.sampling is not None, "censoring": censored}
    return " and ".join(kind for kind, applies in kinds.items() if applies)


def judge_risks(
    assessment: RiskAssessment,
    rival: str,
    other_horizons: ByHorizon | None = None,
    weighting: str = "",
) -> RiskVerdict | None:
    """``rival`` says what the ridge regression is. Without both classes there is no verdict."""
    name, quality = next(iter(assessment.models.items()))
    if quality.auc is None or quality.brier is None:
        return None
    discriminates, faults = (
        quality.auc.low > 0.5,
        calibration_faults(quality.slope, quality.ratio, quality.intercept),
    )
    grade = next(words for least, words in _GRADES if quality.auc.value >= least)
    slope = f" (slope {quality.slope.value:.2f})" if quality.slope else ""
    headline = (
        f"The risks of {name} rank patients no better than chance (AUC {quality.auc.value:.2f})."
    )
    if discriminates:
        ranking = f"The risks of {name} rank patients {grade} (AUC {quality.auc.value:.2f})"
        if faults:
            if quality.intercept and not {"too extreme", "too cautious"} & set(faults):
                slope = f" (intercept {quality.intercept.value:z.2f})"
            headline = f"{ranking} but are {' and '.join(faults)}{slope}."
        elif _agrees(quality):
            headline = f"{ranking} and agree with the outcomes{slope}."
        else:
            headline = f"{ranking}, but there are too few outcomes to tell whether they are right."
    ridge = assessment.models.get(RIDGE)
    findings = [
        f"Discrimination: {_discrimination(quality)}."
        + (f" {rival} has {_discrimination(ridge)}." if ridge else ""),
        f"Calibration: {_calibration(quality)}; 1 and 0 are ideal."
        + (f" The regression has {_calibration(ridge)}." if ridge else ""),
        f"Net benefit: {_benefit(assessment, quality, ridge)}",
    ]
    findings += [
        f"{words} has {_discrimination(theirs)}, with {_calibration(theirs)}."
        for existing, words in _EXISTING.items()
        if (theirs := assessment.models.get(existing))
    ]
    findings += filter(None, [_over_time(assessment, weighting, first=True)])
    for years, other in (other_horizons or {}).items():
        if isinstance(other, str):
            findings.append(f"Within {span_of(years)}: not assessed. {other}")
        else:
            findings += filter(None, [_over_time(other, weighting, first=False)])
    return RiskVerdict(discriminates, not faults, headline, findings)


def _over_time(assessment: RiskAssessment, weighting: str, *, first: bool) -> str | None:
    """The ``first`` horizon's AUC and Brier score have been given already."""
    quality, cox = assessment.judged, assessment.models.get(COX)
    if assessment.horizon is None or not assessment.allows_for_censoring or quality.brier is None:
        return None
    weighted = f"weighted for {weighting}, " if weighting else ""
    words = (
        f"Within {span_of(assessment.horizon)}: {weighted}the mean risk is "
        f"{quality.expected:.1%} and {assessment.prevalence:.1%} had the event, so observed over "
        f"expected is {in_words(quality.ratio)}. Concordance is {in_words(quality.concordance)}"
    )
    words += "." if first else f", with {_discrimination(quality)}."
    if cox:
        words += f" Cox regression has {in_words(cox.concordance)}, with {_discrimination(cox)}."
    if assessment.competing:
        predicted, observed = assessment.competing
        words += f" A competing event's mean risk is {predicted:.1%}, against {observed:.1%}."
    if assessment.left_out >= _LEAST_LEFT_OUT:
        words += (
            f" The weights leave out {assessment.left_out:.0%} of the {assessment.unit}, whose "
            "kind was hardly ever followed so long."
        )
    return words


def calibration_faults(
    slope: Estimate | None, ratio: Estimate | None, intercept: Estimate | None = None
) -> list[str]:
    """What is off by more than chance explains, and by enough to matter."""
    faults = []
    for found, ideal, (least, most), (under, over) in (
        (slope, 1, _SLOPES, ("too extreme", "too cautious")),
        (intercept, 0, _INTERCEPTS, ("too high", "too low")),
        (ratio, 1, _RATIOS, ("too high", "too low")),
    ):
        if found and found.high < ideal and found.value < least:
            faults.append(under)
        if found and found.low > ideal and found.value > most:
            faults.append(over)
    return list(dict.fromkeys(faults))


def _agrees(quality: RiskQuality) -> bool:
    """With few patients, finding no fault is not yet agreement."""
    bounded = ((quality.slope, AGREEING_SLOPES), (quality.intercept, _AGREEING_INTERCEPTS))
    return all(found and low <= found.low and found.high <= high for found, (low, high) in bounded)


def in_words(found: Estimate | None) -> str:
    return f"{found.value:z.2f} ({found.low:z.2f} to {found.high:z.2f})" if found else "undefined"


def _discrimination(quality: RiskQuality) -> str:
    assert quality.brier is not None
    return f"AUC {in_words(quality.auc)} and Brier score {quality.brier.value:.3f}"


def _calibration(quality: RiskQuality) -> str:
    return f"slope {in_words(quality.slope)} and intercept {in_words(quality.intercept)}"


def _benefit(assessment: RiskAssessment, quality: RiskQuality, ridge: RiskQuality | None) -> str:
    simplest = np.maximum(assessment.treat_all, 0.0)
    better = np.flatnonzero(quality.net_benefit - simplest > _LEAST_BENEFIT * assessment.prevalence)
    if not len(better):
        return "acting on these risks never beats acting for everyone or for nobody."
    runs = np.split(better, np.flatnonzero(np.diff(better) > 1) + 1)
    span = max(runs, key=lambda run: float((quality.net_benefit - simplest)[run].sum()))
    at = int(np.abs(DECISION_THRESHOLDS - assessment.prevalence).argmin())
    beside = f", and the regression {100 * ridge.net_benefit[at]:z.1f}" if ridge else ""
    return (
        "acting on these risks beats acting for everyone or for nobody when one would act at a "
        f"risk of {DECISION_THRESHOLDS[span[0]]:.0%} to {DECISION_THRESHOLDS[span[-1]]:.0%}. At "
        f"{DECISION_THRESHOLDS[at]:.0%}, it gains {100 * quality.net_benefit[at]:z.1f} true "
        f"positives in 100 {assessment.unit} net of the false ones{beside}."
    )
