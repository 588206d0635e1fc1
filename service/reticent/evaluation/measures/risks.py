"""Whether risks can be taken at their word: calibration, accuracy and net benefit."""

from dataclasses import dataclass, replace

import numpy as np

from reticent.arrays import Bools, Floats, Ints, join, logit, take
from reticent.classifiers.cox import COX
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.errors import HorizonError
from reticent.evaluation.measures.comparators import COMPARATORS
from reticent.evaluation.measures.people import first_rows, people_of, unit_of
from reticent.evaluation.measures.performance import HeldOut
from reticent.evaluation.measures.resampling import Estimate, Resampler
from reticent.metrics.logistic import fit_resamples
from reticent.outcomes.sample_size import SampleSize, Weighted

DECISION_THRESHOLDS: Floats = np.arange(1, 96) / 100
LEAST_OF_A_CLASS = 5
"""Patients with a risk. Resampling fewer gives an AUC or a slope no honest interval."""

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
    unit: str = "patients"

    @property
    def judged(self) -> RiskQuality:
        """The first model's. The others are for comparison."""
        return next(iter(self.models.values()))

    @property
    def allows_for_censoring(self) -> bool:
        return self.aalen_johansen is not None

    @property
    def prevalence(self) -> float:
        return float(np.average(self.labels, weights=self.weights))

    @property
    def treat_all(self) -> Floats:
        return net_benefit(np.ones(len(self.labels)), self.labels, self.weights)


ByHorizon = dict[float, RiskAssessment | str]
"""By horizon, rising: how the risks did, or why that cannot be said."""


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


def curves_of(held_out: HeldOut, rule: str) -> Floats | None:
    """Return (n, horizons, 2): each row's risk and competing risk, the default horizon first."""
    folds = held_out.fold_results[rule]
    curves = join([fold.raw.curves for fold in folds])
    if curves is None or curves.risks.shape[1] != len(held_out.cohort.horizons):
        return None
    places = np.argsort(held_out.cohort.horizons).argsort()
    risks = curves.risks[join([fold.rows for fold in folds]).argsort()][:, places][:, :, [0, 3]]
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
    outcome, observed = cohort.outcome, take(cohort.observed, rows)
    models = {
        name: judge(
            risks, cohort.labels, rows, resampler, outcome.concordance(risks[rows], observed)
        )
        for name, risks in given.items()
    }
    found = RiskAssessment(cohort.labels[rows], models, resampler.weights[rows], outcome.horizon)
    found = replace(found, unit=unit_of(cohort))
    if (incidence := outcome.incidence(observed)) is None:
        return found
    found = replace(found, aalen_johansen=incidence.event, left_out=cohort.unfollowed)
    if competing is None or np.isnan(competing[rows]).any():
        return found
    both = [competing[rows], outcome.competed(observed)]
    expected, share = np.average(both, axis=1, weights=found.weights)
    return replace(found, competing=(float(expected), float(share)))


def judge(
    risks: Floats,
    labels: Bools,
    rows: Bools,
    resampler: Resampler,
    concordance: tuple[float, Floats] | None = None,
) -> RiskQuality:
    """``concordance`` is that of the ``rows``, with each one's influence on it."""
    given, outcomes = risks[rows], labels[rows]
    odds = logit(given)
    constant = np.ones((len(given), 1))
    count = int(np.clip(len(given) // _LEAST_IN_A_GROUP, 2, _GROUPS))
    # By value, not by position, so that tied risks share a group.
    group = np.quantile(given, np.arange(1, count) / count).searchsorted(risks)
    return RiskQuality(
        auc=resampler.auc(risks, labels, rows),
        brier=resampler.mean(np.square(risks - labels), rows),
        slope=calibration_slope(risks, labels, rows, resampler),
        intercept=resampler.estimate(rows, lambda w: fit_resamples(w, constant, outcomes, odds)),
        groups=calibration_groups(risks, labels, rows, group, resampler),
        risks=given,
        expected=resampler.average(risks, rows),
        net_benefit=net_benefit(given, outcomes, resampler.weights[rows]),
        ratio=observed_over_expected(risks, labels, rows, resampler),
        concordance=concordance and _with_interval(*concordance, rows, resampler),
    )


def calibration_groups(
    risks: Floats, labels: Bools, rows: Bools, group: Ints, resampler: Resampler
) -> list[tuple[float, Estimate]]:
    """The mean risk and the observed share in each ``group`` of the rows."""
    found = []
    for number in np.unique(group[rows]):
        members = rows & (group == number)
        if observed := resampler.share_of_class(labels, members):
            found.append((resampler.average(risks, members), observed))
    return found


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
    given, outcomes, counted = risks[rows], labels[rows], resampler.weights[rows] > 0
    if not given[counted].any():
        return None
    drawn = resampler.estimate(rows, lambda counts: (counts @ outcomes) / (counts @ given))
    if drawn is None or np.bincount(outcomes[counted], minlength=2).min() >= _FEW_EVENTS:
        return drawn
    # Resampling cannot invent an event that it never saw, so none at all would give 0 to 0.
    observed, expected = resampler.share_of_class(labels, rows), resampler.average(risks, rows)
    return observed and Estimate(
        drawn.value,
        min(drawn.low, observed.low / expected),
        max(drawn.high, observed.high / expected),
    )


def _with_interval(
    share: float, influences: Floats, rows: Bools, resampler: Resampler
) -> Estimate | None:
    """Each resample moves it by its rows' influences, which spares comparing every pair again."""
    plain = resampler.reweighted(np.ones(len(rows)))  # since an influence has its row's weight
    return plain.estimate(rows, lambda counts: (share + counts @ influences).clip(0, 1))


def net_benefit(risks: Floats, labels: Bools, weights: Floats | None = None) -> Floats:
    """True positives less false ones at the threshold's odds, per patient (Vickers and Elkin)."""
    odds = DECISION_THRESHOLDS[:, None] / (1 - DECISION_THRESHOLDS[:, None])
    gains = (risks >= DECISION_THRESHOLDS[:, None]) * np.where(labels, 1.0, -odds)
    return np.asarray(np.average(gains, axis=1, weights=weights))


def check_sample_size(cohort: Cohort, risks: Floats) -> SampleSize | None:
    """Take the model's strength from its held-out risks, of which some may be NaN.

    Every candidate feature counts. A patient counts once, at their first visit, and so does an
    event. None if those visits have no risks, or are all of one class.
    """
    people, risks = people_of(cohort), risks[first_rows(cohort)]
    if np.isnan(risks).all() or not all(people.class_rows.values()):
        return None
    sample, risks = _as_enrolled(people, risks)
    rows, observed = ~np.isnan(risks), sample.observed
    basis = sample.outcome.sample_size_basis(observed, sample.prevalence)
    if people.sampling is not None:
        basis = Weighted.of(basis, people.labels, people.sampling, people.row_weights)
    r_squared = basis.r_squared(risks[rows], sample.labels[rows], observed.years[rows])
    encoder = Encoder.fit(cohort.values, cohort.columns)
    # A feature with k > 2 categories has k indicators, but only k - 1 free parameters.
    indicators = np.bincount(encoder.sources[encoder.varies])
    return SampleSize.of(max(1, int((indicators - (indicators > 1)).sum())), basis, r_squared)


def _as_enrolled(people: Cohort, risks: Floats) -> tuple[Cohort, Floats]:
    """A fit learns from the events that there are, however few of a population they stand for."""
    sampled, shift = people.as_sampled()
    if shift is None:
        return people if people.sampling is None else replace(people, sampling=None), risks
    sample, drawn = sampled.unweighted()
    return sample, (risks / (risks + (1 - risks) * np.exp(shift)))[drawn]


def assess_other_horizons(held_out: HeldOut, rule: str, cox: Floats | None) -> ByHorizon:
    """``cox`` is (n, horizons). Thresholds and rules are judged at the default horizon alone."""
    found: ByHorizon = {}
    curves = curves_of(held_out, rule) if rule in held_out.fold_results else None
    for position, cohort in enumerate(held_out.cohort.by_horizon):
        if not position or curves is None:
            continue
        given = {rule: curves[:, position, 0]} | ({} if cox is None else {COX: cox[:, position]})
        try:
            cohort.require_follow_up()
            assessed = assess_risks(
                HeldOut(cohort, {}, held_out.seed), given, curves[:, position, 1]
            )
            found[cohort.horizons[0]] = assessed or "No patient was given a risk."
        except HorizonError as error:
            found[cohort.horizons[0]] = str(error)
    return dict(sorted(found.items()))
