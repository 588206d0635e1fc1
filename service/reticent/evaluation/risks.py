"""Whether risks can be taken at their word: calibration, accuracy and net benefit."""

from dataclasses import dataclass

import numpy as np

from reticent.arrays import Bools, Floats, join, logit
from reticent.evaluation.comparators import COMPARATORS
from reticent.evaluation.performance import HeldOut
from reticent.evaluation.resampling import Estimate, Resampler
from reticent.metrics.logistic import fit_resamples

DECISION_THRESHOLDS: Floats = np.arange(1, 96) / 100

_GROUPS, _LEAST_IN_A_GROUP = 10, 30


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
    net_benefit: Floats
    """At each of ``DECISION_THRESHOLDS``."""


@dataclass(frozen=True)
class RiskAssessment:
    """Of the rows that every model gave a risk, so that all are judged on the same patients."""

    labels: Bools
    models: dict[str, RiskQuality]

    @property
    def prevalence(self) -> float:
        return float(self.labels.mean())

    @property
    def treat_all(self) -> Floats:
        return net_benefit(np.ones(len(self.labels)), self.labels)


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


def assess_risks(held_out: HeldOut, given: dict[str, Floats]) -> RiskAssessment | None:
    """The first model is the one that is judged, and the others are for comparison."""
    if np.isnan(next(iter(given.values()))).all():
        return None
    rows, labels = ~np.isnan(np.sum(list(given.values()), axis=0)), held_out.cohort.labels
    models = {n: judge(risks, labels, rows, held_out.resampler) for n, risks in given.items()}
    return RiskAssessment(labels[rows], models)


def judge(risks: Floats, labels: Bools, rows: Bools, resampler: Resampler) -> RiskQuality:
    own, outcomes = risks[rows], labels[rows]
    odds = logit(own)
    design = np.column_stack([odds, np.ones_like(odds)])
    groups = []
    count = int(np.clip(len(own) // _LEAST_IN_A_GROUP, 2, _GROUPS))
    # By value, not by position, so that tied risks share a group.
    group = np.quantile(own, np.arange(1, count) / count).searchsorted(risks)
    for number in np.unique(group[rows]):
        members = rows & (group == number)
        if observed := resampler.share(labels, members):
            groups.append((float(risks[members].mean()), observed))
    return RiskQuality(
        auc=resampler.auc(risks, labels, rows),
        brier=resampler.mean(np.square(risks - labels), rows),
        slope=resampler.estimate(rows, lambda w: fit_resamples(w, design, outcomes, 0.0)),
        intercept=resampler.estimate(
            rows, lambda w: fit_resamples(w, design[:, 1:], outcomes, odds)
        ),
        groups=groups,
        risks=own,
        net_benefit=net_benefit(own, outcomes),
    )


def net_benefit(risks: Floats, labels: Bools) -> Floats:
    """True positives less false ones at the threshold's odds, per patient (Vickers and Elkin)."""
    treated = risks >= DECISION_THRESHOLDS[:, None]
    odds = DECISION_THRESHOLDS / (1 - DECISION_THRESHOLDS)
    return np.asarray((treated & labels).mean(axis=1) - (treated & ~labels).mean(axis=1) * odds)
