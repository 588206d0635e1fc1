"""Whether risks can be taken at their word: calibration, accuracy and net benefit."""

from dataclasses import dataclass, replace

import numpy as np

from reticent.arrays import Bools, Floats, join, logit, take
from reticent.cohort.cohort import Cohort
from reticent.evaluation.measures.comparators import COMPARATORS
from reticent.evaluation.measures.performance import HeldOut
from reticent.evaluation.measures.resampling import Estimate, Resampler
from reticent.metrics.logistic import fit_resamples
from reticent.metrics.survival import COMPETING, FollowUp, aalen_johansen, concordance

DECISION_THRESHOLDS: Floats = np.arange(1, 96) / 100

_Timed = tuple[FollowUp, float]
_GROUPS, _LEAST_IN_A_GROUP = 10, 30
_FEW_EVENTS = 10


@dataclass(frozen=True)
class RiskQuality:
    auc: Estimate | None
    brier: Estimate | None
    slope: Estimate | None
    intercept: Estimate | None
    """Calibration in the large: with the slope held at 1."""
    groups: list[tuple[float, Estimate]]
    """Mean risk and observed share, in equal groups by risk."""
    risks: Floats
    expected: float
    """The mean risk, under the same weights as the observed share."""
    net_benefit: Floats
    """At each of ``DECISION_THRESHOLDS``."""
    ratio: Estimate | None = None
    """The observed share over the ``expected`` one."""
    concordance: Estimate | None = None


@dataclass(frozen=True)
class RiskAssessment:
    """Of the rows that every model gave a risk, so that all are judged on the same patients."""

    labels: Bools
    models: dict[str, RiskQuality]
    weights: Floats
    horizon: float | None = None
    aalen_johansen: float | None = None
    """With follow-up. It is biased where censoring depends on features, so it judges nothing."""
    competing: tuple[float, float] | None = None
    """The first model's mean risk of a competing event, and the observed share, both weighted."""
    left_out: float = 0.0
    """The share of the cohort that the weights leave out, for hardly ever being followed."""

    @property
    def timed(self) -> bool:
        return self.aalen_johansen is not None

    @property
    def prevalence(self) -> float:
        return float(np.average(self.labels, weights=self.weights))

    @property
    def treat_all(self) -> Floats:
        return net_benefit(np.ones(len(self.labels)), self.labels, self.weights)


def risks_of(held_out: HeldOut, rule: str) -> Floats:
    """Return each row's risk, or NaN where a guard objects or the rule gives none."""
    if rule not in COMPARATORS:
        return held_out.decide(rule, 0.0).risk[:, 0]
    fold_results = held_out.fold_results[rule]
    risks = np.empty(len(held_out.cohort.labels))
    risks[join([t.rows for t in fold_results])] = join(
        [fold_result.raw.votes[COMPARATORS[rule]].probability for fold_result in fold_results]
    )
    return risks


def course_of(held_out: HeldOut, rule: str) -> Floats | None:
    """Return (n, horizons, 2): each row's risk and competing risk, the default horizon first."""
    folds = held_out.fold_results[rule]
    course = join([fold.raw.curves for fold in folds])
    if course is None or course.risks.shape[1] != len(held_out.cohort.horizons):
        return None
    places = np.argsort(held_out.cohort.horizons).argsort()
    risks = course.risks[join([fold.rows for fold in folds]).argsort()][:, places][:, :, [0, 3]]
    risks[np.isnan(risks_of(held_out, rule))] = np.nan
    return np.asarray(risks)


def assess_risks(
    held_out: HeldOut, given: dict[str, Floats], competing: Floats | None = None
) -> RiskAssessment | None:
    """The first model is the one that is judged, and the others are for comparison."""
    cohort, resampler = held_out.cohort, held_out.resampler
    rows = ~np.isnan(np.sum(list(given.values()), axis=0))
    if not resampler.weights[rows].any():
        return None
    timed = timing(cohort)
    models = {n: judge(risks, cohort.labels, rows, resampler, timed) for n, risks in given.items()}
    horizon = next(iter(cohort.horizons), None)
    found = RiskAssessment(cohort.labels[rows], models, resampler.weights[rows], horizon)
    if timed is None:
        return found
    follow_up, years = take(timed[0], rows), timed[1]
    found = replace(
        found, aalen_johansen=aalen_johansen(follow_up, years).item(), left_out=left_out(cohort)
    )
    if competing is None or np.isnan(competing[rows]).any():
        return found
    competed = (follow_up.endings == COMPETING) & (follow_up.years <= years)
    expected, observed = np.average([competing[rows], competed], axis=1, weights=found.weights)
    return replace(found, competing=(float(expected), float(observed)))


def left_out(cohort: Cohort) -> float:
    return cohort.weighing.unfollowed if cohort.weighing else 0.0


def timing(cohort: Cohort) -> _Timed | None:
    """The follow-up and the horizon, unless the censored were dropped, which biases the rest."""
    follow_up = cohort.follow_up
    return (follow_up, cohort.horizons[0]) if follow_up and follow_up.free is None else None


def judge(
    risks: Floats, labels: Bools, rows: Bools, resampler: Resampler, timed: _Timed | None = None
) -> RiskQuality:
    own, outcomes = risks[rows], labels[rows]
    odds = logit(own)
    constant = np.ones((len(own), 1))
    groups = []
    count = int(np.clip(len(own) // _LEAST_IN_A_GROUP, 2, _GROUPS))
    # By value, not by position, so that tied risks share a group.
    group = np.quantile(own, np.arange(1, count) / count).searchsorted(risks)
    for number in np.unique(group[rows]):
        members = rows & (group == number)
        if observed := resampler.share(labels, members):
            groups.append((resampler.average(risks, members), observed))
    return RiskQuality(
        auc=resampler.auc(risks, labels, rows),
        brier=resampler.mean(np.square(risks - labels), rows),
        slope=calibration_slope(risks, labels, rows, resampler),
        intercept=resampler.estimate(rows, lambda w: fit_resamples(w, constant, outcomes, odds)),
        groups=groups,
        risks=own,
        expected=resampler.average(risks, rows),
        net_benefit=net_benefit(own, outcomes, resampler.weights[rows]),
        ratio=observed_over_expected(risks, labels, rows, resampler),
        concordance=timed and _concordance(own, rows, resampler, *timed),
    )


def calibration_slope(
    risks: Floats, labels: Bools, rows: Bools, resampler: Resampler
) -> Estimate | None:
    odds, outcomes = logit(risks[rows]), labels[rows]
    design = np.column_stack([odds, np.ones_like(odds)])
    return resampler.estimate(rows, lambda counts: fit_resamples(counts, design, outcomes, 0.0))


def observed_over_expected(
    risks: Floats, labels: Bools, rows: Bools, resampler: Resampler
) -> Estimate | None:
    """Both sides take the same weights, so they speak of the same patients under censoring."""
    own, outcomes, counted = risks[rows], labels[rows], resampler.weights[rows] > 0
    if not own[counted].any():
        return None
    drawn = resampler.estimate(rows, lambda counts: (counts @ outcomes) / (counts @ own))
    if drawn is None or np.bincount(outcomes[counted], minlength=2).min() >= _FEW_EVENTS:
        return drawn
    # Resampling cannot invent an event that it never saw, so none at all would give 0 to 0.
    observed, expected = resampler.share(labels, rows), resampler.average(risks, rows)
    return observed and Estimate(
        drawn.value,
        min(drawn.low, observed.low / expected),
        max(drawn.high, observed.high / expected),
    )


def _concordance(
    risks: Floats, rows: Bools, resampler: Resampler, follow_up: FollowUp, horizon: float
) -> Estimate | None:
    """Each resample moves it by its rows' influences, which spares comparing every pair again."""
    if (found := concordance(risks, take(follow_up, rows), horizon)) is None:
        return None
    share, influences = found
    return resampler.estimate(rows, lambda c: (share + c @ influences).clip(0, 1), weighted=False)


def net_benefit(risks: Floats, labels: Bools, weights: Floats | None = None) -> Floats:
    """True positives less false ones at the threshold's odds, per patient (Vickers and Elkin)."""
    odds = DECISION_THRESHOLDS[:, None] / (1 - DECISION_THRESHOLDS[:, None])
    gains = (risks >= DECISION_THRESHOLDS[:, None]) * np.where(labels, 1.0, -odds)
    return np.asarray(np.average(gains, axis=1, weights=weights))
